package opcua

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

const codeLogin = "opcua_login"

// explain says why a server cannot be read, and what to do about it.
func explain(server *Server, own *OwnCertificate, err error) message.Problem {
	problem := message.Problem{Code: "opcua_security", Text: err.Error()}
	status, _ := errors.AsType[ua.StatusCode](err)
	name := statusName(status)
	switch {
	case errors.Is(err, errNoEndpoint):
		problem.NextStep = "Turn that security on in the server, or set security and security_policy to one that it offers."
	case errors.Is(err, errOtherServer), errors.Is(err, errUnproven):
		problem.NextStep = "If the server has a new certificate, compare its fingerprint on the server itself, and set server_fingerprint."
	case errors.Is(err, errOpenPassword):
		problem.NextStep = "Set security: encrypt."
	case errors.Is(err, errLoginKind), strings.HasPrefix(name, "BadIdentityToken"), strings.HasPrefix(name, "BadUser"):
		problem.Code, problem.NextStep = codeLogin, "Check user and password, or the user's certificate, and the user's rights on the server."
	case errors.Is(err, errChannelRefused), strings.HasPrefix(name, "BadCertificate"), status == ua.StatusBadSecurityChecksFailed:
		certificate := string(server.CertFile)
		if certificate == "" {
			certificate = own.Path()
		}
		problem.Code, problem.NextStep = "opcua_untrusted", "Have the server trust our certificate, "+certificate+". Most list it among their rejected ones."
	default:
		problem.Code, problem.NextStep = "opcua_unreachable", "Check that the server runs at "+server.Endpoint+", and has a session to spare."
		if errors.Is(err, io.EOF) {
			problem.Text = "the server closed the connection"
		}
		if errors.Is(err, context.DeadlineExceeded) {
			problem.Text = "the server does not answer"
		}
	}
	return problem
}

// nodeProblem names the items whose nodes cannot be read, or is nil.
func nodeProblem(items []item) *message.Problem {
	const mostNamed = 5
	var named []string
	count := 0
	for i := range items {
		if items[i].trouble == "" {
			continue
		}
		count++
		if count <= mostNamed {
			named = append(named, fmt.Sprintf("%s (%s)", items[i].name, items[i].trouble))
		}
	}
	if count == 0 {
		return nil
	}
	if count > mostNamed {
		named = append(named, fmt.Sprintf("%d more", count-mostNamed))
	}
	return &message.Problem{
		Code: "opcua_node_refused", Text: "no value for " + strings.Join(named, ", "),
		NextStep: "Check the node ids with 'weighbridge probe', and the user's rights. The other channels are read.",
	}
}

func overflowProblem(channel string) message.Problem {
	return message.Problem{
		Code: "opcua_overflow", Text: "the server dropped changes of " + channel + ", as its queue was full",
		NextStep: "Raise queue_size, or lower publish_interval.",
	}
}
