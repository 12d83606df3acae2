package freeport

import (
	"fmt"
	"net"
	"testing"
)

func TestAPortIsNeitherBusyNorGivenTwice(t *testing.T) {
	busy := fmt.Sprint("127.0.0.1:", firstPort+(start+taken.Load()+1)%ports)
	if listener, err := net.Listen("tcp", busy); err == nil { // or else it is busy already
		defer listener.Close()
	}
	given := map[string]bool{busy: true}
	for range 20 {
		addr, err := Addr()
		if err != nil || given[addr] {
			t.Fatalf("got %s, %v, after %v", addr, err, given)
		}
		given[addr] = true
	}
}
