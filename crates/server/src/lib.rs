//! HTTP: TLS, authentication, codecs, discovery, OpenAPI, tables and streams.

pub mod openapi;
pub mod protobuf;
