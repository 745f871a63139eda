# shellcheck shell=sh
# Fills Go's build cache with what the project imports from the standard library and the module
# cache. A package of nothing but those imports is built and vetted as `go test` does it.
set -eu

# These flags change how every package is compiled.
for word do
  shift
  case $word in -race | -trimpath) set -- "$@" "$word" ;; esac
done

# Listing leaves an index of the project's own files, so it gets a cache of its own.
listed=$(GOCACHE=$(mktemp -d) go list -e -deps -test \
  -f '{{.Dir}}|{{.Name}}|{{if or .Error .DepsErrors}}broken{{end}}|{{.ImportPath}}|{{join .Imports "|"}}' ./...)

folder=$(mktemp -d ./imports.XXXXXX)
{
  echo 'package imports'
  # A package comes after all that it imports. The folders may be links, so `go` names them.
  printf '%s\n' "$listed" | ROOT=$(go env GOROOT) MODULES=$(go env GOMODCACHE) awk -F '|' '
    {
      own = index($1, ENVIRON["ROOT"] "/") != 1 && index($1, ENVIRON["MODULES"] "/") != 1
      unfit[$4] = own || $3 != ""
      for (field = 5; field <= NF; field++) if (unfit[$field]) unfit[$4] = 1
      if (!unfit[$4] && $2 != "main" && $4 !~ /(^|\/)(internal|vendor)(\/|$)|[ "\\]/)
        print "import _ \"" $4 "\""
    }'
} >"$folder/imports_test.go"
go test -exec=true "$@" "$folder"
