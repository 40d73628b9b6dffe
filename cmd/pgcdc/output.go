package main

import (
	"encoding/json"
	"fmt"
	"os"

	"pgcdc/internal/command/screen"
)

// printJSON writes a value as one line of standard output.
func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printReport prints a report as JSON, or else its text.
func printReport(asJSON bool, report any, text string) error {
	if asJSON {
		return printJSON(report)
	}
	_, err := fmt.Print(text)
	return err
}

// printVerdict prints a report, and fails the command if that has found a fault.
func printVerdict(asJSON bool, report any, text string, faulty bool) error {
	if err := printReport(asJSON, report, text); err != nil || !faulty {
		return err
	}
	return errFound
}

func palette() screen.Palette { return screen.PaletteOf(os.Stdout) }
