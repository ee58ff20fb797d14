"""Calls a server with OpenAI's own client. Usage: client.py BASE_URL MODEL"""

import sys

from openai import OpenAI

client, model = (
    OpenAI(base_url=sys.argv[1], api_key="confidential", max_retries=0),
    sys.argv[2],
)
messages = [{"role": "user", "content": "confidential"}]

assert any(m.id.startswith(model) for m in client.models.list())

reply = client.chat.completions.create(model=model, messages=messages, max_tokens=20)
assert len(reply.choices[0].message.content) == 20, reply

stream = client.chat.completions.create(
    model=model,
    messages=messages,
    max_tokens=20,
    stream=True,
    stream_options={"include_usage": True},
)
text = "".join(
    choice.delta.content or "" for chunk in stream for choice in chunk.choices
)
assert len(text) == 20, text

events = client.responses.create(
    model=model, input="confidential", max_output_tokens=20, stream=True
)
text = "".join(
    event.delta for event in events if event.type == "response.output_text.delta"
)
assert len(text) == 20, text
