// Go's crypto/tls as a client or a server on loopback.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
)

var (
	connect     = flag.Int("connect", 0, "act as a client, and print each body; a server prints its port")
	body        = flag.String("body", "", "the file that a server sends as the response body")
	path        = flag.String("path", "/", "the path that a client requests")
	connections = flag.Int("connections", 1, "the number of connections to open or accept")
	groups      = flag.String("groups", "", "code points")
	ca          = flag.String("ca", "", "the trusted roots; a server then requires a client certificate")
	chain       = flag.String("chain", "", "the local certificate chain")
	key         = flag.String("key", "", "the local private key")
	ocsp        = flag.String("ocsp", "", "a response to staple")
	alpn        = flag.String("alpn", "", "protocol names")
	tls12       = flag.Bool("tls12", false, "support only TLS 1.2")
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	flag.Parse()
	if *connect != 0 {
		fetch(buildConfig())
	} else {
		serve(buildConfig())
	}
}

func buildConfig() *tls.Config {
	config := &tls.Config{
		NextProtos:         strings.Split(*alpn, ","),
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
		ServerName:         "localhost",
	}
	for code := range strings.SplitSeq(*groups, ",") {
		config.CurvePreferences = append(config.CurvePreferences, tls.CurveID(must(strconv.Atoi(code))))
	}
	if *tls12 {
		config.MaxVersion = tls.VersionTLS12
	}
	if *ca != "" {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(*ca)))
		config.RootCAs, config.ClientCAs, config.ClientAuth = roots, roots, tls.RequireAndVerifyClientCert
	}
	if *chain != "" {
		identity := must(tls.LoadX509KeyPair(*chain, *key))
		if *ocsp != "" {
			identity.OCSPStaple = must(os.ReadFile(*ocsp))
		}
		config.Certificates = []tls.Certificate{identity}
	}
	if name := os.Getenv("SSLKEYLOGFILE"); name != "" {
		config.KeyLogWriter = must(os.Create(name))
	}
	return config
}

func fetch(config *tls.Config) {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	for range *connections {
		response := must(client.Get(fmt.Sprintf("https://127.0.0.1:%d%s", *connect, *path)))
		must(io.Copy(os.Stdout, response.Body))
	}
}

func serve(config *tls.Config) {
	listener := must(tls.Listen("tcp", "127.0.0.1:0", config))
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	var closed atomic.Int64
	server := http.Server{
		// A large body without Content-Length uses chunked transfer coding.
		Handler: http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			if request.TLS.ServerName != "localhost" {
				log.Fatal("the client sent a server name other than localhost")
			}
			must(response.Write(must(os.ReadFile(*body))))
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				if closed.Add(1) == int64(*connections) {
					os.Exit(0)
				}
			}
		},
	}
	log.Fatal(server.Serve(listener))
}
