package dump

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
)

func sample() *Database {
	var group record.Member
	*group.MGID() = record.BroadcastGroup(record.LinkScope, 0x10)
	group.SetMLID(0xc001)
	group.SetMTU(record.Exactly | 4)
	group.SetRate(record.Exactly | 3)
	service := Service{Registered: time.Unix(1_700_000_000, 0), Provider: 7, VPort: true}
	service.Record.SetLease(60)
	service.Record.Key()[15] = 0x5e
	copy(service.Record.Name(), "it's \"#1\"\n\\x41 id=3 \xff")
	var watcher record.Subscription
	*watcher.Inform() = record.NewInform(record.Any, true)
	return &Database{
		Running: true,
		KeyHash: 0x1234,
		Aliases: []Aliases{{Port: 7, LID: 3, Block: 1, GUIDs: [64]byte{63: 9}}},
		Groups: []groups.Group{{Record: group, Standing: true, Members: []groups.Member{
			{GUID: 7, Port: 7, State: record.JoinFull}, {GUID: 8, Port: 8, State: record.JoinSendOnly, Proxy: true},
		}}},
		Services:      []Service{service},
		Subscriptions: []Subscription{{watcher, hw.Address{LID: 3, QP: 0x48, SL: 2, PKeyIndex: 1}, true, true}},
	}
}

func read(t *testing.T, text string) (*Database, error) {
	path := filepath.Join(t.TempDir(), FileName)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestFileGivesBackWhatWasWritten(t *testing.T) {
	text := string(sample().Encode())
	for name, saved := range map[string]string{
		"as written":  text,
		"on Windows":  "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"spaced out":  strings.NewReplacer("\n", "\n\n  ", " lid", "\tlid", "mtu=", "mtu = ").Replace(text),
		"with a note": "# from the other manager\n" + text,
	} {
		got, err := read(t, saved)
		if diff := cmp.Diff(sample(), got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestBadFileNamesTheLineAndNoKey(t *testing.T) {
	text := string(sample().Encode())
	for _, c := range []struct{ old, new, want string }{
		{"format=0x01", "format=0x02", ":1: format 2 is not known"},
		{" qkey=0x00000000", "", ":3: qkey: missing"},
		{"mtu=0x84", "mtu=0x184", ":3: mtu: not a number of 8 bits"},
		{"mtu=0x84", "mtu=0x87", ":3: group ff12:401b:8010::ffff:ffff has an impossible"},
		{"MC Group", "# ", ":4: a member comes before"},
		{"mcm_port", "member", `:4: "member" does not begin`},
		{"005e", "005z", ":7: key: not two 64-bit numbers"},
	} {
		_, err := read(t, strings.Replace(text, c.old, c.new, 1))
		if err == nil || !strings.Contains(err.Error(), FileName+c.want) || strings.Contains(err.Error(), "005z") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestFileOfTheLastReleaseLacksOnlyWhatItDidNotKnow(t *testing.T) {
	want := sample()
	got, err := read(t, regexp.MustCompile(` (sa_key_hash|provider|vport)=\w+`).ReplaceAllString(string(want.Encode()), ""))
	want.KeyHash, want.Services[0].Provider = 0, 0
	want.Services[0].VPort, want.Subscriptions[0].VPort = false, false
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
