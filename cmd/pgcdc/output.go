package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"pgcdc/internal/command/screen"
)

// jsonLines writes each value as one line, and leaves <, > and & as they are.
func jsonLines(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// printJSON writes a value as one line of standard output.
func printJSON(value any) error { return jsonLines(os.Stdout).Encode(value) }

// printError writes an error to standard error.
func printError(err error) { fmt.Fprintln(os.Stderr, "pgcdc:", screen.SafeLines(err.Error())) }

// printReport prints a report as JSON, or else its text.
func printReport(asJSON bool, report any, text string) error {
	if asJSON {
		return printJSON(report)
	}
	_, err := fmt.Print(text)
	return err
}

// printVerdict prints a report, and fails the command if faulty is set.
func printVerdict(asJSON bool, report any, text string, faulty bool) error {
	if err := printReport(asJSON, report, text); err != nil || !faulty {
		return err
	}
	return errFound
}

func palette() screen.Palette { return screen.PaletteOf(os.Stdout) }
