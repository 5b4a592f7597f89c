package link

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/logonce"
)

// Report logs a problem, unless it is the one last logged under key.
func Report(once *logonce.Log, key string, problem message.Problem) {
	once.Fail(key, problem.Text, errors.New(problem.Code+": "+problem.NextStep))
}

// Explain puts a failure of a RabbitMQ connection or channel in plain words. The text is the
// same each time that the same thing goes wrong, and holds no password.
func Explain(err error) message.Problem { return ExplainPeer(err, "RabbitMQ", "uplink") }

// ExplainPeer is Explain for any broker. The problem's code starts with prefix.
func ExplainPeer(err error, peer, prefix string) message.Problem {
	err = furthest(err)
	dial, dialling := errors.AsType[*DialError](err)
	if dialling {
		peer += " at " + dial.Address
	}
	var p message.Problem
	switch refusal := Refusal(err); {
	case refusal != nil:
		p = explainRefusal(refusal, peer, dialling)
	case !dialling:
		p = problem("lost", "The connection to "+peer+" was lost: "+rootCause(err),
			"It is retried by itself. If this keeps happening, check the network and the broker's log.")
	case dial.Stage == StageLookup:
		p = problem("name_unknown", "The name of "+peer+" cannot be looked up",
			"Check the host name in the URL, and this machine's network and DNS settings.")
	case dial.Stage == StageTCP && errors.Is(err, syscall.ECONNREFUSED):
		p = problem("unreachable", "Cannot reach "+peer+": connection refused",
			"Check that the broker is running, and listens on that address and port.")
	case dial.Stage == StageTCP:
		p = problem("unreachable", "Cannot reach "+peer+": "+rootCause(err),
			"Check the cable or modem, the route, and that firewalls allow that port.")
	case dial.Stage == StageTLS || isAlert(err):
		p = explainTLS(err, peer, time.Now())
	case errors.Is(err, amqp.ErrSASL):
		p = problem("login_refused", peer+" does not offer this way to log in",
			"For auth: external, enable rabbitmq_auth_mechanism_ssl and add EXTERNAL to auth_mechanisms; a password needs PLAIN there.")
	default:
		p = problem("no_answer", peer+" took the connection but did not finish the login: "+rootCause(err),
			"Check the port, whether it expects TLS or a client certificate, and the broker's log.")
	}
	p.Code = prefix + "_" + p.Code
	return p
}

func explainRefusal(refusal *amqp.Error, peer string, dialling bool) message.Problem {
	switch {
	case dialling && refusal.Code == amqp.AccessRefused:
		return problem("login_refused", peer+" refused the login",
			"Check the user and password, or that the certificate's name is a user. The user guest works only on the broker's own machine.")
	case dialling:
		return problem("vhost_refused", peer+" refused the virtual host: "+refusal.Reason,
			"Check the virtual host at the end of the URL, and give the user permissions in it with rabbitmqctl set_permissions.")
	case refusal.Code == amqp.NotFound:
		return problem("missing", peer+" lacks something that we need: "+refusal.Reason,
			"Run `weighbridge-backend topology apply` or create it by hand, or let the gateway declare it.")
	case refusal.Code == amqp.AccessRefused:
		return problem("not_allowed", peer+" denies a permission: "+refusal.Reason,
			"Grant it with rabbitmqctl set_permissions, or set_topic_permissions for a topic.")
	default:
		return problem("closed", peer+" closed the connection or channel: "+refusal.Reason,
			"It is retried by itself. If this keeps happening, read the broker's log.")
	}
}

func explainTLS(err error, peer string, now time.Time) message.Problem {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	outOfDate := isInvalid && invalid.Reason == x509.Expired
	const setClock = "Set this machine's clock, best by NTP. The connection then opens by itself."
	switch {
	case outOfDate && !message.TimeOf(now).Believable():
		return problem("clock_unset", fmt.Sprintf(
			"This machine's clock is not set (it shows the year %d), so the certificate of %s cannot be checked", now.Year(), peer), setClock)
	case outOfDate && now.Before(invalid.Cert.NotBefore):
		return problem("clock_behind", fmt.Sprintf("This machine's clock seems to be behind: the certificate of %s is valid only from %s",
			peer, invalid.Cert.NotBefore.Format(time.DateTime)), setClock)
	case outOfDate:
		return problem("certificate", fmt.Sprintf("The certificate of %s ran out on %s", peer, invalid.Cert.NotAfter.Format(time.DateOnly)),
			"Renew it, or correct this machine's clock if that day has not come yet.")
	case is[x509.UnknownAuthorityError](err):
		return problem("certificate", "The certificate of "+peer+" is signed by an authority that we do not know",
			"Set tls.ca_file to that authority's certificate.")
	case is[x509.HostnameError](err):
		return problem("certificate", "The certificate of "+peer+" is for another name: "+rootCause(err),
			"Use that name in the URL, or set tls.server_name.")
	case is[*fs.PathError](err):
		return problem("certificate", "A TLS file cannot be read: "+err.Error(), "Check the paths under tls, and who may read the files.")
	case isAlert(err):
		return problem("certificate", peer+" refused the TLS connection: "+rootCause(err),
			"Set tls.cert_file and tls.key_file to a valid certificate from an authority that the broker trusts.")
	case is[tls.RecordHeaderError](err):
		return problem("tls", peer+" does not speak TLS on that port", "Use the broker's TLS port: usually 5671 for AMQP, 8883 for MQTT.")
	default:
		return problem("tls", "The TLS handshake with "+peer+" failed: "+rootCause(err),
			"Check that this is the broker's TLS port, the files under tls, and the broker's log.")
	}
}

// furthest picks, of the failures of several nodes, the one that got furthest: a refused login
// tells more than a node that is switched off.
func furthest(err error) error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return err
	}
	progress := map[Stage]int{StageLookup: 1, StageTCP: 2, StageTLS: 3, StageLogin: 4}
	best := 0
	for _, each := range joined.Unwrap() {
		if dial, ok := errors.AsType[*DialError](each); ok && progress[dial.Stage] > best {
			err, best = each, progress[dial.Stage]
		}
	}
	return err
}

// rootCause leaves out the local port and other details that differ with each attempt.
func rootCause(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	} else if dial, ok := errors.AsType[*DialError](err); ok {
		err = dial.Err
	}
	return strings.ReplaceAll(err.Error(), "EOF", "closed by the other side")
}

// isAlert reports whether the peer ended TLS. With TLS 1.3 that shows only after the handshake.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func is[E error](err error) bool {
	var target E
	return errors.As(err, &target)
}

func problem(code, text, nextStep string) message.Problem {
	return message.Problem{Code: code, Text: text, NextStep: nextStep}
}
