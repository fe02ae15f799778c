//! HTTP: TLS, authentication, codecs, discovery, OpenAPI, tables and streams.
