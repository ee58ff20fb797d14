package endpoint

import (
	"cmp"
	"encoding/base64"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Secrets are the keys in a client's settings, which errors and backends' answers may quote.
type Secrets struct{ replacer *strings.Replacer }

// NewSecrets takes the values of headers, and the user and query of each URL.
func NewSecrets[V ~string](headers iter.Seq2[string, V], endpoints ...string) Secrets {
	var keys []string
	for _, value := range headers {
		_, token, _ := strings.Cut(string(value), " ") // after a scheme, such as Bearer
		keys = append(keys, string(value), token)
	}
	for _, endpoint := range endpoints {
		u, err := url.Parse(endpoint)
		if err != nil {
			keys = append(keys, endpoint)
			continue
		}
		password, _ := u.User.Password()
		keys = append(keys, u.User.String(), u.User.Username(), url.User(u.User.Username()).String(), password, u.RawQuery)
		if u.User != nil {
			keys = append(keys, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		}
		for _, values := range u.Query() {
			for _, value := range values {
				keys = append(keys, value, url.QueryEscape(value))
			}
		}
	}
	slices.SortFunc(keys, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, key := range keys {
		if len(key) >= 4 { // Anything shorter is no key, and is a part of many words.
			pairs = append(pairs, key, "[hidden]")
		}
	}
	return Secrets{strings.NewReplacer(pairs...)}
}

// Hide takes the secrets out of a message, and shortens it.
func (s Secrets) Hide(text string) string {
	const longest = 500
	text = s.replacer.Replace(text)
	return text[:min(len(text), longest)]
}

// Logger hides the secrets in the errors and text fields that a stock exporter logs.
func (s Secrets) Logger(logger *zap.Logger) *zap.Logger {
	return logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return hidingCore{core, s} }))
}

type hidingCore struct {
	zapcore.Core
	secrets Secrets
}

func (c hidingCore) With(fields []zap.Field) zapcore.Core {
	return hidingCore{c.Core.With(fields), c.secrets}
}

func (c hidingCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Core.Check(entry, nil) == nil { // for its level, or by sampling
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c hidingCore) Write(entry zapcore.Entry, fields []zap.Field) error {
	fields = slices.Clone(fields)
	for i, field := range fields {
		if err, ok := field.Interface.(error); ok {
			fields[i] = zap.NamedError(field.Key, errors.New(c.secrets.Hide(err.Error())))
		} else if field.Type == zapcore.StringType {
			fields[i].String = c.secrets.Hide(field.String)
		}
	}
	return c.Core.Write(entry, fields)
}

// Hide is Secrets.Hide for one address and its headers.
func Hide(message string, u *url.URL, headers http.Header) string {
	return NewSecrets(func(yield func(string, string) bool) {
		for name, values := range headers {
			for _, value := range values {
				if !yield(name, value) {
					return
				}
			}
		}
	}, u.String()).Hide(message)
}
