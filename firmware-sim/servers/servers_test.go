package servers_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func declare(url, queue string) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err == nil {
		_, err = channel.QueueDeclare(queue, true, false, false, false, nil)
	}
	return err
}

func TestAUserHasOnlyItsRights(t *testing.T) {
	vhost := servertest.Rabbit(t)
	user := servertest.User(t, vhost, servers.Permissions{Configure: "^mine$"})
	servertest.Must(t, declare(vhost.URLAs(user, user), "mine"))
	if err := declare(vhost.URLAs(user, user), "other"); err == nil || !strings.Contains(err.Error(), "ACCESS_REFUSED") {
		t.Errorf("declaring another queue gave %v", err)
	}
}

func TestPostgresKeepsItsDataAcrossACrash(t *testing.T) {
	server := servertest.Postgres(t)
	_, err := server.Query(t.Context(), "CREATE TABLE kept AS SELECT 42")
	servertest.Must(t, err)
	server.Kill()
	if _, err := server.Query(t.Context(), "SELECT 1"); err == nil {
		t.Error("the killed server still answers")
	}
	servertest.Must(t, server.Start(t.Context()))
	if got, err := server.Query(t.Context(), "SELECT * FROM kept"); got != "42" {
		t.Errorf("got %q, %v", got, err)
	}
	servertest.Must(t, server.Stop())
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	_, err := servers.StartMosquitto(t.Context(), servers.MosquittoOptions{Config: "no_such_setting 1"})
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("got %v", err)
	}
}

func TestSystem_NothingOutlivesAKilledOwner(t *testing.T) {
	const asOwner = "SERVERS_TEST_OWNER"
	if os.Getenv(asOwner) != "" {
		fmt.Println(servertest.Mosquitto(t).Addr, servertest.Postgres(t).Addr, servertest.Disk(t, 16<<20).Dir())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	owner := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), asOwner+"=1")
	_, err := owner.StdinPipe()
	servertest.Must(t, err)
	output, err := owner.StdoutPipe()
	servertest.Must(t, err)
	servertest.Must(t, owner.Start())
	line, _ := bufio.NewReader(output).ReadString('\n')
	servertest.Must(t, owner.Process.Kill())
	_ = owner.Wait()

	var mosquitto, postgres, dir string
	if _, err := fmt.Sscan(line, &mosquitto, &postgres, &dir); err != nil || !strings.HasPrefix(dir, "/") {
		t.Fatalf("the owner printed %q", line)
	}
	servertest.Eventually(t, "the servers and the disk to go", func() bool {
		_, err := os.Stat(dir)
		return err != nil && servers.Listening(mosquitto)(t.Context()) != nil && servers.Listening(postgres)(t.Context()) != nil
	})
}
