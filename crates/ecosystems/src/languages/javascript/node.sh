# shellcheck shell=sh
# Stands in for node, to put the preloaded script back where the command sets NODE_OPTIONS itself,
# as jest with ES modules must.
flag=--require=$DONEGATE_FOLDER/node_modules/donegate/preload.cjs
options=${NODE_OPTIONS-}
case $options in *"$flag"*) options=${options%%"$flag"*}${options#*"$flag"} ;; esac

case " $options $* " in
  # Node would refuse to read the script, and stop.
  *" --permission "* | *" --experimental-permission "*) export NODE_OPTIONS="$options" ;;
  *) [ "${DONEGATE_INSIDE_TEST-}" ] || export NODE_OPTIONS="$flag $options" ;;
esac
exec "$DONEGATE_REAL" "$@"
