#!/bin/bash
# Runs a Windows program under the bench's Wine.
#
# Wine lives in a Debian folder, WINE_ROOT, which sees only WINE_BENCH and WINE_CHECKOUT of this machine.
# Each run has its own wineserver in its own pid namespace, so nothing outlives it.
set -euo pipefail
export WINEPREFIX=$WINE_BENCH/prefix WINEDEBUG=${WINEDEBUG:--all} LC_ALL=C.UTF-8 XDG_RUNTIME_DIR=/run
# No offer to install Mono or Gecko, no desktop menus, and no debugger after a crash.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
unset NODE_EXTRA_CA_CERTS TMPDIR

enter() {
  for folder in /dev "$WINE_BENCH" "$WINE_CHECKOUT"; do
    mkdir -p "$WINE_ROOT$folder"
    mount --bind "$folder" "$WINE_ROOT$folder"
  done
  mount -t proc proc "$WINE_ROOT/proc"
  exec chroot "$WINE_ROOT" env -C "$PWD" bash -c 'session "$@"' bash "$@"
}

session() {
  local first program status server=/usr/lib/wine/wineserver
  if ! $server --persistent; then
    echo "The Wine in $WINE_BENCH is in use by another run."
    return 1
  fi
  /usr/lib/wine/wine64 "$@" &
  program=$!
  # Wine's programs hang if their server dies, so this waits for whichever ends first.
  $server --wait &
  wait -n -p first
  status=$?
  if [ "$first" != "$program" ]; then
    echo 'wineserver has crashed.'
    return 1
  fi
  # This lets it save the registry.
  $server --kill
  return $status
}
export -f enter session

# Under Wine, Node cannot use a Unix pipe as its stdio, so the output goes through a file.
log=$(mktemp "$WINE_BENCH/output.XXXXXX")
trap 'rm -f "$log"' EXIT
timeout --foreground --signal=KILL 15m \
  unshare --mount --pid --fork --kill-child bash -ec 'enter "$@"' bash "$@" </dev/null >>"$log" 2>&1 &
tail --sleep-interval=0.05 --lines=+1 --follow --pid=$! "$log"
wait $!
