// Go preempts by signals, and finds a null pointer by SIGSEGV. Fails to recover if given an argument.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

func main() {
	go func() {
		for {
		}
	}()
	runtime.GC()
	fmt.Println(exec.Command("sh", "-c", "exit 3").Run())
	if len(os.Args) == 1 {
		defer func() { fmt.Println(recover()) }()
	}
	var nowhere *int
	*nowhere = 1
}
