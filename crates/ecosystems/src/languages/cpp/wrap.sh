#!/bin/sh
# If the file is a program of GoogleTest or Catch2, puts a script in its place that has it report.
# No variable can do that for Catch2, nor tell which start of a program ended early.

[ -f "$1" ] && [ -x "$1" ] && [ "$(head -c 4 "$1" | tail -c 3)" = ELF ] || exit 0
case $(LC_ALL=C grep -aoF -e TestFactoryImplI -e ParameterizedTestFactoryI -e --list-listeners \
  -e libCatch2.so -e --list-test-names-only "$1" | sort -u) in
  *Factory*) kind=gtest ;;
  *listeners* | *libCatch2*) kind=catch3 ;;
  *names-only*) kind=catch2 ;;
  *) exit 0 ;;
esac

# It stays in its folder, where it may look for libraries and data.
program=$(realpath "$1") && mv -f "$program" "$program.real" || exit 0
cat >"$program" <<END
#!/bin/sh
read -r parent </proc/\$PPID/comm
if [ "\$parent" = ctest ] && [ -n "\${DONEGATE_CTEST:-}" ]; then unset DONEGATE_INSIDE_TEST; fi
DONEGATE_KIND=$kind exec ${0%/*}/program.sh '$(printf %s "$program.real" | sed "s/'/'\\\\''/g")' "\$@"
END
chmod +x "$program"
