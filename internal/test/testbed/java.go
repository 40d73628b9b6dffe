package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// quickJVM trades peak speed for a short start and little memory.
var quickJVM = []string{"-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}

// Java returns the path of the java program, installing it if it is missing.
func Java() (string, error) { return javaProgram("java") }

func javaProgram(name string) (string, error) {
	return findOrInstall(javaSoftware, func() string {
		// Homebrew's come first: they are not on PATH, where macOS keeps a stub.
		return firstProgram("/opt/homebrew/opt/openjdk/bin/"+name, "/usr/local/opt/openjdk/bin/"+name, name)
	})
}

func maven() (string, error) {
	return findOrInstall(mavenSoftware, func() string { return firstProgram("mvn") })
}

// FetchJars returns a folder in the user's cache that holds the artifacts
// (group:artifact:version) and their dependencies. After a space, an artifact
// may name dependencies to leave out. The folder is filled once for each name.
func FetchJars(name string, artifacts ...string) (string, error) {
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		artifact, without, _ := strings.Cut(artifact, " ")
		parts := strings.Split(artifact, ":")
		if len(parts) != 3 {
			return "", fmt.Errorf("artifact %q is not of the form group:artifact:version", artifact)
		}
		fmt.Fprintf(&dependencies,
			"<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version><exclusions>",
			parts[0], parts[1], parts[2])
		for excluded := range strings.FieldsSeq(without) {
			fmt.Fprintf(&dependencies, "<exclusion><groupId>*</groupId><artifactId>%s</artifactId></exclusion>", excluded)
		}
		dependencies.WriteString("</exclusions></dependency>")
	}
	return fetchWithMaven(name, dependencies.String(), "copy-dependencies", "-DincludeScope=runtime")
}

// fetchWithMaven runs a goal of Maven's dependency plugin. The folder appears
// by a rename, so an interrupted download is never taken for a whole one.
func fetchWithMaven(name, dependencies, goal string, args ...string) (dir string, err error) {
	// One lock for all names: Maven's local repository is not safe to share.
	err = withCache("maven", func(work string) error {
		dir = filepath.Join(filepath.Dir(work), name)
		if _, err := os.Stat(dir); err == nil {
			return nil
		}
		mvn, err := maven()
		if err != nil {
			return err
		}
		project := filepath.Join(work, "project")
		if err := writeMavenProject(project, dependencies); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "fetching %s with Maven into %s\n", name, dir)
		fetched := filepath.Join(project, "fetched")
		cmd := exec.Command(mvn, append([]string{
			"--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:" + goal,
			"-Dmaven.repo.local=" + filepath.Join(work, "repository"), "-DoutputDirectory=" + fetched,
		}, args...)...)
		cmd.Dir = project
		if err := run(cmd); err != nil {
			return err
		}
		return os.Rename(fetched, dir)
	})
	return dir, err
}

func writeMavenProject(dir, dependencies string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	pom := "<project><modelVersion>4.0.0</modelVersion>" +
		"<groupId>pgcdc</groupId><artifactId>testbed</artifactId><version>0</version>" +
		"<dependencies>" + dependencies + "</dependencies></project>"
	return os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644)
}
