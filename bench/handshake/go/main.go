// Go's crypto/tls as a peer for pqlab-bench.
//
// Arguments: CA CHAIN KEY HOST GROUP CIPHER CHUNK_SIZE_BYTES. For each line "handshake N" or
// "bulk N" on standard input, it prints the client's and the server's time in seconds, or an error.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"iter"
	"log"
	"net"
	"os"
	"strconv"
	"time"
)

// memoryConn connects the two sides in memory. A read that would block runs the other side.
type memoryConn struct {
	net.Conn
	readBuffer, writeBuffer *bytes.Buffer
	runPeer                 func()
}

func (c *memoryConn) Write(data []byte) (int, error) { return c.writeBuffer.Write(data) }

func (c *memoryConn) Read(data []byte) (int, error) {
	if c.readBuffer.Len() == 0 {
		c.runPeer()
	}
	return c.readBuffer.Read(data)
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func unwrapOrExit[T any](value T, err error) T {
	exitOnError(err)
	return value
}

func main() {
	log.SetOutput(os.Stdout)
	log.SetFlags(0)
	log.SetPrefix("error: ")
	parseIntArg := func(index int) int { return unwrapOrExit(strconv.Atoi(os.Args[index])) }
	curveIDs, expectedCipher := []tls.CurveID{tls.CurveID(parseIntArg(5))}, uint16(parseIntArg(6))
	chunk := make([]byte, parseIntArg(7))
	rootCertPool := x509.NewCertPool()
	rootCertPool.AppendCertsFromPEM(unwrapOrExit(os.ReadFile(os.Args[1])))
	clientConfig := &tls.Config{
		MinVersion: tls.VersionTLS13, CurvePreferences: curveIDs, RootCAs: rootCertPool, ServerName: os.Args[4],
	}
	serverConfig := &tls.Config{
		MinVersion: tls.VersionTLS13, CurvePreferences: curveIDs,
		Certificates:           []tls.Certificate{unwrapOrExit(tls.LoadX509KeyPair(os.Args[2], os.Args[3]))},
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}

	var clientToServerBuffer, serverToClientBuffer bytes.Buffer
	var serverDuration time.Duration
	// The server is a coroutine, so that exactly one side runs at any time.
	runHandshake := func() (client, server *tls.Conn) {
		resumeServer, _ := iter.Pull(func(yield func(bool) bool) {
			server = tls.Server(&memoryConn{readBuffer: &clientToServerBuffer, writeBuffer: &serverToClientBuffer, runPeer: func() { yield(true) }}, serverConfig)
			exitOnError(server.Handshake())
		})
		runServer := func() {
			startTime := time.Now()
			resumeServer()
			serverDuration += time.Since(startTime)
		}
		client = tls.Client(&memoryConn{readBuffer: &serverToClientBuffer, writeBuffer: &clientToServerBuffer, runPeer: runServer}, clientConfig)
		exitOnError(client.Handshake())
		runServer()
		return client, server
	}

	var taskName string
	var iterationCount int
	for {
		if _, err := fmt.Scan(&taskName, &iterationCount); err != nil {
			return
		}
		client, server := runHandshake()
		if actualCipher := server.ConnectionState().CipherSuite; actualCipher != expectedCipher {
			log.Fatalf("Go selected %s on this CPU; expected %s", tls.CipherSuiteName(actualCipher), tls.CipherSuiteName(expectedCipher))
		}
		serverDuration = 0
		startTime := time.Now()
		for range iterationCount {
			if taskName == "handshake" {
				runHandshake()
				continue
			}
			writeStartTime := time.Now()
			unwrapOrExit(server.Write(chunk))
			serverDuration += time.Since(writeStartTime)
			unwrapOrExit(io.ReadFull(client, chunk))
		}
		fmt.Println((time.Since(startTime) - serverDuration).Seconds(), serverDuration.Seconds())
	}
}
