// Command collector runs the OpenTelemetry Collector's OTLP receiver, with gRPC and HTTP on the two addresses that it
// is given. It prints "ready", then what it takes in as lines of base64, and ends with its input.
package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func show(_ context.Context, traces ptrace.Traces) error {
	data, err := (&ptrace.ProtoMarshaler{}).MarshalTraces(traces)
	fmt.Println(base64.StdEncoding.EncodeToString(data))
	return err
}

func main() {
	ctx, factory := context.Background(), otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	addresses := map[string]any{"protocols::grpc::endpoint": os.Args[1], "protocols::http::endpoint": os.Args[2]}
	check(confmap.NewFromStringMap(addresses).Unmarshal(config))
	next, err := consumer.NewTraces(show)
	check(err)
	receiver, err := factory.CreateTraces(ctx, receivertest.NewNopSettings(factory.Type()), config, next)
	check(err)
	check(receiver.Start(ctx, componenttest.NewNopHost()))
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
}
