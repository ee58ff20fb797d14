package noredirectextension

import (
	"context"
	"net/http"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"

	"github.com/phasetree/phasetree/extension/noredirectextension/internal/metadata"
	"github.com/phasetree/phasetree/internal/delivery/backend"
)

// Config has no settings.
type Config struct{}

// NewFactory returns the factory of the no_redirect middleware.
func NewFactory() extension.Factory {
	return extension.NewFactory(metadata.Type, func() component.Config { return new(Config) }, create, metadata.ExtensionStability)
}

type middleware struct {
	component.StartFunc
	component.ShutdownFunc
}

func create(context.Context, extension.Settings, component.Config) (extension.Extension, error) {
	return middleware{}, nil
}

func (middleware) GetHTTPRoundTripper(context.Context) (extensionmiddleware.WrapHTTPRoundTripperFunc, error) {
	return func(_ context.Context, next http.RoundTripper) (http.RoundTripper, error) {
		return backend.SameHost{Next: next}, nil
	}, nil
}
