package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/backend/fleet"
	"github.com/weighbridge-io/weighbridge/bridge/backend/history"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/mqtt/access"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

func TestServe(t *testing.T) {
	t.Parallel()
	postgres := servertest.Postgres(t)
	tests := []struct {
		name string
		run  func(*plants)
	}{
		{"the fleet", fleetIsListed}, {"the history", historyIsAnswered}, {"the cursor", cursorGivesEachWeighingOnce},
		{"a rare match", rareMatchesAreFoundAcrossPages},
	}
	for i, test := range tests {
		t.Run("sqlite/"+test.name, func(t *testing.T) {
			t.Parallel()
			test.run(newPlants(t, filepath.Join(t.TempDir(), "history.db"), ""))
		})
		t.Run("pgx/"+test.name, func(t *testing.T) {
			t.Parallel()
			database, err := postgres.CreateDatabase(t.Context(), fmt.Sprint("serve", i))
			servertest.Must(t, err)
			test.run(newPlants(t, database, ""))
		})
	}
}

// statesOf leaves out the planned gateway, which turns from unknown to silent at some time.
func statesOf(list fleet.List) (states []string) {
	for _, one := range list.Gateways {
		if one.Site == "north" {
			states = append(states, fmt.Sprint(one.Gateway, " ", one.State, " ", one.Config))
		}
	}
	return states
}

func fleetIsListed(p *plants) {
	// It starts before there is a history, and says so.
	served := startServe(p.t, p.serveArgs...)
	served.await("/api/overview", "history_unreadable")
	served.want(http.StatusServiceUnavailable, "/api/weighings", "cannot be read")
	served.await("/api/gateways", `"listening":true`, `"gateway":"planned"`)
	p.fill()
	p.reportAll()
	want := []string{
		"g-off silent local", "f-alarm alarm local", "e-problem problem local", "d-behind backlog local", "c-devices devices local",
		"b-unpushed config pending", "a-sound ok intended",
	}
	awaitStates := func(list func() fleet.List) {
		p.t.Helper()
		servertest.EventuallyNil(p.t, func() error {
			if got := statesOf(list()); !slices.Equal(got, want) {
				return fmt.Errorf("got %q", got)
			}
			return nil
		})
	}
	onPage := func() fleet.List { return answer[fleet.List](served, "/api/gateways") }
	inTerminal := func() (list fleet.List) {
		servertest.Must(p.t, json.Unmarshal([]byte(run(p.t, "fleet", "--json", "--database", p.database)), &list))
		return list
	}
	awaitStates(onPage)
	awaitStates(inTerminal)
	wantText(p.t, run(p.t, "fleet", "--database", p.database), "north/f-alarm", "oven: alarm too hot, oven: alarm too dry", "39 more devices", "48211", "49/50", "1.4.0")

	// A new process knows all that the old one did, though no gateway has reported to it.
	servertest.Must(p.t, served.Stop(syscall.SIGTERM))
	served = startServe(p.t, p.serveArgs...)
	awaitStates(onPage)
	served.await("/api/overview", `"alarms":4`, `"state":"alarm too dry"`, `"state":"alarm empty"`, `{"queue":"invalid","messages":1}`, `"missing":2`, `"problems":[]`)

	wantText(p.t, fails(p.t, "fleet", "forget", "north/nobody", "--database", p.database), "knows no gateway")
	run(p.t, "fleet", "forget", "north/g-off", "--database", p.database)
	want = want[1:]
	awaitStates(inTerminal)
	p.report("g-off", message.GatewayHealth{})
	want = append(want, "g-off ok local")
	awaitStates(onPage)
}

func historyIsAnswered(p *plants) {
	p.fill()
	served, t := startServe(p.t, p.serveArgs...), p.t
	dayAgo := p.now.Add(-24 * time.Hour).String()
	for target, parts := range map[string][]string{
		"/api/weighings?limit=1":                         {`"device":"filler"`, `"more":true`},
		"/api/weighings/search?check=UNDER&order=A%2F17": {`"net":0.480`, `"doubts":["short rest"]`, `"more":false`},
		"/api/weighings/search?label=plate:M-AB+123":     {"38200", "13960"},
		"/api/weighings/search?device=nobody":            {`"weighings":[]`},
		"/api/weighings.csv?check=under&locale=de":       {"\ufeffid;site;", ";0,480;"},
		"/api/orders?gateway=a-sound":                    {`"order":"A/17"`, `"target":500`},
		"/api/order?order=nothing":                       {`"runs":[],"units":[]`},
		"/api/tickets?label=plate&from=" + dayAgo:        {`"net":24240,"direction":"in"`, `"ticketcount":1,"unpairedcount":1`},
		"/api/channels?find=SILO+north/":                 {`"channel":"weight"`},
		"/api/channels?find=%25":                         {`"channels":[]`},
		"/api/openapi.yaml":                              {"openapi: 3.1.0"},
	} {
		served.want(http.StatusOK, target, parts...)
	}
	const silo = "/api/curve?site=north&gateway=f-alarm&device=silo&zone=Europe/Berlin&channel="
	for target, cause := range map[string]string{
		"/api/weighings?after=5":                    `"after" is not one of`,
		"/api/weighings?cursor=5":                   "cursor:",
		"/api/weighings?limit=1001":                 "1 to 1000",
		"/api/weighings?order=a&order=b":            "only once",
		"/api/weighings/search?cursor=x":            "cursor:",
		"/api/weighings/search?from=yesterday":      "from:",
		"/api/weighings.csv?label=plate":            "NAME:VALUE",
		"/api/orders?from=2027-01-02&to=2027-01-01": "must be later",
		"/api/order": "order: is required",
		"/api/tickets?label=plate&from=2027-01-02&zone=Mars": "zone:",
		silo + "level": "there are: weight",
	} {
		served.want(http.StatusBadRequest, target, cause)
	}

	for age, want := range map[time.Duration]history.Step{time.Hour: history.Minute, 7 * 24 * time.Hour: history.Hour, 366 * 24 * time.Hour: history.Day} {
		curve := answer[history.Curve](served, fmt.Sprintf("%sweight&from=%s&to=%s", silo, p.now.Add(-age), p.now))
		var samples int64
		for _, point := range curve.Points {
			samples += point.Count
		}
		if minutes := min(int64(age.Minutes()), 160); curve.Step != want || samples != 60*minutes {
			t.Errorf("over %v: %d samples in steps of a %s", age, samples, curve.Step)
		}
	}

	order := answer[history.Order](served, "/api/order?order=A%2F17")
	packs := order.Units[0]
	var count, under int64
	for _, bin := range packs.Bins {
		count, under = count+bin.Count, under+bin.Under
	}
	limits := packs.Terms.Limits
	got := fmt.Sprint(packs.Count, count, under, packs.Bins[0], limits.Under, limits.Over, order.Runs[0].Report.GiveAway)
	if got != "300 300 3 {0.480 0.482 3 3 0} 0.486 0.520 1.100" {
		t.Errorf("the order has %s", got)
	}

	var times []message.Time
	for page := (history.WeighingPage{More: true}); page.More; {
		page = answer[history.WeighingPage](served, "/api/weighings/search?limit=70&cursor="+page.Next)
		for _, one := range page.Weighings {
			times = append(times, -one.Time)
		}
	}
	if len(times) != 303 || !slices.IsSorted(times) {
		t.Errorf("a search gave %d weighings, sorted: %v", len(times), slices.IsSorted(times))
	}
}

func isPostgres(database string) bool { return strings.HasPrefix(database, "postgres") }

// runSQL leaves SQLite to Python, as our driver is very slow under the race detector.
func runSQL(t *testing.T, database, statements string) {
	t.Helper()
	if !isPostgres(database) {
		const script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=60).executescript(sys.argv[2])"
		_, err := servers.Output(exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", script, database, statements))
		servertest.Must(t, err)
		return
	}
	db, err := sql.Open("pgx", database)
	servertest.Must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), statements)
	servertest.Must(t, err)
}

// One page looks at only so many weighings. SQL adds more than that, four to each second.
func rareMatchesAreFoundAcrossPages(p *plants) {
	p.fill()
	at, net := "to_timestamp(1700000000 + n / 4)", "net"
	if !isPostgres(p.database) {
		at, net = "strftime('%Y-%m-%dT%H:%M:%S.000000Z', 1700000000 + n / 4, 'unixepoch')", "net_exact"
	}
	// The matches are the oldest, the newest, and all around the end of the first page in either direction.
	runSQL(p.t, p.database, `WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 60000)
		INSERT INTO weighings (arrival, id, site, gateway, device, time, `+net+`, order_unconfirmed, data, limit_check)
		SELECT 303 + n, 'w' || n, 's', 'g', 'd', `+at+`, '1', false, '{"net":1}',
			CASE WHEN n IN (1, 60000) OR n BETWEEN 10291 AND 10314 OR n BETWEEN 49686 AND 49709 THEN 'over' END FROM numbers;
		UPDATE history_arrivals SET newest = 60303`)
	served := startServe(p.t, p.serveArgs...)
	for _, path := range []string{"/api/weighings", "/api/weighings/search"} {
		var ids []string
		pages := 0
		for page := (history.WeighingPage{More: true}); page.More; pages++ {
			page = answer[history.WeighingPage](served, path+"?check=over&cursor="+page.Next)
			for _, one := range page.Weighings {
				ids = append(ids, one.ID)
			}
		}
		slices.Sort(ids)
		if len(ids) != 50 || len(slices.Compact(ids)) != 50 || pages != 2 {
			p.t.Errorf("%s gave %v in %d pages", path, ids, pages)
		}
	}
}

// slowCommits makes some transactions wait between their last insert and their commit, so that others could overtake them.
const slowCommits = `
	CREATE FUNCTION dawdle() RETURNS trigger AS $$ BEGIN PERFORM pg_sleep(0.1); RETURN NULL; END $$ LANGUAGE plpgsql;
	CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON weighings INITIALLY DEFERRED
		FOR EACH ROW WHEN (NEW.arrival % 50 = 0) EXECUTE FUNCTION dawdle()`

// followWithCurl prints the id of each weighing, and gives up after 20 pages.
const followWithCurl = `set -e
	for _ in $(seq 20); do
		page=$(curl -sS --fail-with-body --noproxy '*' -G "$1/api/weighings" -d limit=250 --data-urlencode "cursor=$cursor")
		printf %s "$page" | jq -r '.weighings[].id'
		cursor=$(printf %s "$page" | jq -r .next)
		[ "$(printf %s "$page" | jq .more)" = true ] || exit 0
	done
	exit 1`

// Three histories store weighings, whose times jump about and of which each comes twice, while a client follows.
func cursorGivesEachWeighingOnce(p *plants) {
	const rounds, each = 60, 10
	t := p.t
	for range 3 {
		startBackend(t, p.historyArgs...)
	}
	if isPostgres(p.database) {
		runSQL(t, p.database, slowCommits)
	}
	served := startServe(t, p.serveArgs...)
	var sending sync.WaitGroup
	defer sending.Wait()
	want := map[string]int{}
	var batches [][]relay.Letter
	for round := range rounds {
		var batch []relay.Letter
		for i := range each {
			age := time.Duration((round*7919+i*104729)%5000) * time.Minute
			batch = append(batch, p.letter("gw1", fmt.Sprint("scale", round%20), age, weighingOf(int64(i))))
			want[batch[i].MessageId] = 1
		}
		batches = append(batches, batch)
	}
	sending.Go(func() {
		for _, batch := range slices.Concat(batches, batches) {
			p.Publish(batch...)
		}
	})

	got, cursor := map[string]int{}, ""
	follow := func() history.Arrivals {
		page := answer[history.Arrivals](served, "/api/weighings?limit=37&cursor="+cursor)
		for _, one := range page.Weighings {
			got[one.ID]++
		}
		cursor = page.Next
		return page
	}
	servertest.Eventually(t, "every weighing", func() bool {
		return !follow().More && len(got) == len(want)
	})
	sending.Wait()
	if last := follow(); !reflect.DeepEqual(got, want) || last.More || last.Pruned != 0 {
		t.Errorf("got %v, and then %+v", got, last)
	}

	// The manual's way, with clients that know nothing of us.
	fetched, err := servers.Output(exec.CommandContext(t.Context(), "sh", "-c", followWithCurl, "sh", served.url))
	servertest.Must(t, err)
	if ids := slices.Sorted(strings.FieldsSeq(fetched)); !slices.Equal(ids, slices.Sorted(maps.Keys(want))) {
		t.Errorf("curl fetched %d weighings: %.500s", len(ids), fetched)
	}

	// A filter passes over the others, and a cursor from elsewhere is refused.
	if page := answer[history.Arrivals](served, "/api/weighings?device=scale3"); len(page.Weighings) != 3*each || page.Next != cursor {
		t.Errorf("one device has %d weighings up to %s", len(page.Weighings), page.Next)
	}
	served.want(http.StatusGone, "/api/weighings?cursor=5-0123abcd", "another database")
	served.want(http.StatusGone, "/api/weighings?cursor=601-0123abcd", "another database")

	// What retention deletes before it was fetched is counted.
	run(t, "history", "prune", "--database", p.database, "--config", writeFile(t, "history: {keep: {weighings: 24h}}"))
	page := answer[history.Arrivals](served, "/api/weighings?limit=1000")
	if page.Pruned == 0 || int(page.Pruned)+len(page.Weighings) != len(want) {
		t.Errorf("%d are left and %d pruned", len(page.Weighings), page.Pruned)
	}
	p.Publish(p.letter("gw1", "scale1", 0, weighingOf(1)))
	served.await("/api/weighings?cursor="+cursor, `"net":0.001`)
}

const fleetPassword = "s3cret"

// usersAndTLS is a config with the user ann, and a client that trusts its certificate.
func usersAndTLS(t *testing.T) (config string, client *http.Client) {
	hash, err := access.HashPassword(fleetPassword)
	servertest.Must(t, err)
	certificates := servertest.Certificates(t)
	config = fmt.Sprintf("serve: {users: [{name: ann, password_hash: %q}], tls: {cert_file: %q, key_file: %q}}",
		hash, certificates.Server.CertFile, certificates.Server.KeyFile)
	return config, &http.Client{Transport: &http.Transport{TLSClientConfig: certificates.ClientConfig()}}
}

// proxied makes a request look as if it came from another machine.
type proxied struct{ http.RoundTripper }

func (p proxied) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Header.Set("X-Forwarded-For", "192.0.2.1")
	return p.RoundTripper.RoundTrip(request)
}

func TestBeyondLoopbackEveryAnswerNeedsAUser(t *testing.T) {
	t.Parallel()
	database := filepath.Join(t.TempDir(), "history.db")
	wantText(t, fails(t, "serve", "--listen", ":0", "--database", database), "needs a password", "--password-file")

	open := startServe(t, "--database", database)
	open.client = &http.Client{Transport: proxied{http.DefaultTransport}}
	config, client := usersAndTLS(t)
	guarded := startServe(t, "--database", database, "--config", writeFile(t, "%s", config))
	guarded.url, guarded.client = strings.Replace(guarded.url, "http:", "https:", 1), &http.Client{Transport: proxied{client.Transport}}
	for path := range guarded.paths {
		open.want(http.StatusForbidden, path, "password_file")
		guarded.want(http.StatusUnauthorized, path, "Sign in")
	}
	guarded.user, guarded.password = "ann", "wrong"
	guarded.want(http.StatusUnauthorized, "/api/gateways")
	guarded.password = fleetPassword
	guarded.want(http.StatusOK, "/api/overview", `"user":"ann"`, "broker_down", `"deadletters":null`)
}

func TestFleetListensByItselfToARealGateway(t *testing.T) {
	t.Parallel()
	url := servertest.Rabbit(t).URL()
	agent := startGateway(t, "gw1", servers.FreeAddr(), []string{url}, "reduce: {alarms: [{name: hot, channel: temp, above: 50}]}")
	args := []string{"fleet", "--wait", "3s", "--url", url, "--database", filepath.Join(t.TempDir(), "none.db")}
	ovens := 0
	servertest.Eventually(t, "the gateway's alarm", func() bool {
		// A new alarm is reported at once.
		ovens++
		var heating sync.WaitGroup
		defer heating.Wait()
		heating.Go(func() {
			time.Sleep(time.Second)
			agent.publish(t, fmt.Sprintf("devices/oven%d/raw", ovens), `{"temp":90}`)
		})
		list := run(t, args...)
		return strings.Contains(list, "plant1/gw1") && strings.Contains(list, "oven1: alarm hot")
	})
}
