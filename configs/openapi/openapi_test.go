package openapi

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// The broken copy shows that the validator looks as deep as a parameter.
func TestTheDocumentPassesOpenAPISpecValidator(t *testing.T) {
	folder := t.TempDir()
	broken := strings.Replace(string(Backend), "{name: cursor, in: query", "{name: cursor, in: nowhere", 1)
	servertest.Must(t, os.WriteFile(filepath.Join(folder, "served.yaml"), Backend, 0o600))
	servertest.Must(t, os.WriteFile(filepath.Join(folder, "broken.yaml"), []byte(broken), 0o600))
	validator := exec.CommandContext(t.Context(), servertest.Tool(t, "openapi-spec-validator"), "served.yaml", "broken.yaml")
	validator.Dir = folder
	verdicts, err := servers.Output(validator)
	if err == nil || !strings.Contains(verdicts, "served.yaml: OK") || !strings.Contains(verdicts, "nowhere") {
		t.Errorf("the validator says:\n%s", verdicts)
	}
}
