package testbed

// The peers of the proxy's tests.
func init() {
	installers["llama-server"] = conda + "'llama.cpp=9222=cpu*'"
	installers["ollama"] = conda + "'ollama=0.24.0=cpu*'"
	// A Python that has OpenAI's client.
	installers["openai-python"] = conda + "openai=2.29.0; ln -s python bin/openai-python"
}
