#!/bin/bash
# Runs a Windows program under the bench's Wine, or with `--server`, passes options to wineserver.
#
# Wine lives in a Debian folder, WINE_ROOT, which sees only WINE_BENCH and WINE_CHECKOUT of this machine.
set -euo pipefail
export WINEPREFIX=$WINE_BENCH/prefix WINEDEBUG=${WINEDEBUG:--all} LC_ALL=C.UTF-8 XDG_RUNTIME_DIR=/run
# No offer to install Mono or Gecko, no desktop menus, and no debugger after a crash.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
unset NODE_EXTRA_CA_CERTS TMPDIR

inside() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --mount sh -ec '
    for folder in /dev /proc "$WINE_BENCH" "$WINE_CHECKOUT"; do
      mkdir -p "$WINE_ROOT$folder"
      mount --bind "$folder" "$WINE_ROOT$folder"
    done
    exec chroot "$WINE_ROOT" env -C "$PWD" "$@"' sh "$@" </dev/null
}

if [ "$1" = --server ]; then
  inside /usr/lib/wine/wineserver "${@:2}" >/dev/null 2>&1
  exit
fi

# Under Wine, Node cannot use a Unix pipe as its stdio, so the output goes through a file.
log=$(mktemp "$WINE_BENCH/output.XXXXXX")
trap 'rm -f "$log"' EXIT
# If wineserver dies, its programs hang, so they have a time limit.
inside timeout --signal=KILL 15m /usr/lib/wine/wine64 "$@" >>"$log" 2>&1 &
tail --sleep-interval=0.05 --lines=+1 --follow --pid=$! "$log"
wait $!
