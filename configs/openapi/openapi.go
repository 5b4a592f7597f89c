// Package openapi holds the description of the API that `weighbridge-backend serve` answers.
package openapi

import _ "embed"

// Backend is an OpenAPI 3.1 document in YAML.
//
//go:embed backend.yaml
var Backend []byte
