// Command srfake serves franz-go's fake schema registry on loopback. It prints its URL, and ends with its input.
// An argument is the Authorization header that it asks for.
package main

import (
	"fmt"
	"io"
	"os"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

func main() {
	var options []srfake.Option
	if len(os.Args) > 1 {
		options = append(options, srfake.WithAuth(os.Args[1]))
	}
	fmt.Println(srfake.New(options...).URL())
	io.Copy(io.Discard, os.Stdin)
}
