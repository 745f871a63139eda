# shellcheck shell=sh
# Stands in for the linker, to see each C++ program as it is made.

case " $* " in
  *' -shared '*) exec "$DONEGATE_REAL" "$@" ;;
  *' -lstdc++ '* | *' -lc++ '*) "$DONEGATE_REAL" "$@" || exit ;;
  *) exec "$DONEGATE_REAL" "$@" ;;
esac
program=a.out previous=''
for word do
  [ "$previous" != -o ] || program=$word
  previous=$word
done
exec "$DONEGATE_FOLDER/wrap.sh" "$program"
