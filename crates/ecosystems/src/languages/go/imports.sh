# shellcheck shell=sh
# Fills Go's build cache with those of the listed packages that the standard library and the module
# cache have. A package of nothing but imports is built and vetted as `go test` does it, and not run.

# These flags change how every package is compiled.
for word do
  shift
  case $word in -race | -trimpath) set -- "$@" "$word" ;; esac
done

found() {
  LC_ALL=C grep -E '^[A-Za-z0-9][A-Za-z0-9._~+/-]*$' imports | grep -Ev '(^|/)(internal|vendor)(/|$)' |
    xargs go list -e -f '{{if not (or .Error .DepsErrors (eq .Name "main"))}}import _ "{{.ImportPath}}"{{end}}'
}

# A go.mod that needs other folders of the project leaves the standard library.
lines=$(found) || { echo 'module imports' >go.mod && lines=$(found); }
mkdir imported
printf 'package imported\n%s\n' "$lines" >imported/all_test.go
go test -exec=true "$@" ./imported
