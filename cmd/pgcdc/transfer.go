package main

import (
	"cmp"
	"errors"

	"pgcdc/internal/command/progress"
	"pgcdc/internal/command/replay"
)

// transfer runs a replay, an export or a load with a progress bar, and prints its
// result. It writes either under prefix or into dir.
func (e *env) transfer(verb, prefix, dir string, asJSON bool, run func(*replay.Env) (replay.Result, error)) error {
	bar := progress.NewShare()
	result, err := run(&replay.Env{Config: e.cfg, Kafka: e.kafka, Release: version, Progress: bar.Show})
	bar.Close(err == nil)
	switch {
	case err == nil:
		return printReport(asJSON, result, result.Text(verb, cmp.Or(dir, "the topics "+prefix+".*")))
	case e.ctx.Err() == nil:
		return err
	case dir == "":
		return errors.New("interrupted\n  fix: repeat the command, which resumes without duplicates")
	default:
		return errors.New("interrupted, and no spill was written\n  fix: repeat the command")
	}
}
