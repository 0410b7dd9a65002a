package guest

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
)

// relayFlag makes any program that links this package the far end of one of a guest's connections.
const relayFlag = "--relay-for-guest"

func init() {
	if len(os.Args) == 3 && os.Args[1] == relayFlag {
		relay(os.Args[2])
		os.Exit(0)
	}
}

// networkArgs give the guest a network on which there is only the portal. QEMU's own forwarding
// carries one connection, so it starts this program for each.
func networkArgs(portal string) ([]string, error) {
	self, err := os.Executable()
	forward := fmt.Sprintf("tcp:%s-cmd:%s %s %s", inside.Portal, shellWord(self), relayFlag, shellWord(portal))
	return []string{"-netdev", "user,id=net,restrict=on,ipv6=off,guestfwd=" + optionValue(forward), "-device", "virtio-net-pci,netdev=net,romfile="}, err
}

func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// relay copies until either side ends, which is all that the other learns of an error.
func relay(portal string) {
	conn, err := net.Dial("tcp", portal)
	if err != nil {
		return
	}
	ended := make(chan struct{})
	pass := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		ended <- struct{}{}
	}
	go pass(conn, os.Stdin)
	go pass(os.Stdout, conn)
	<-ended
}
