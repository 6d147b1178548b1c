# The functions that report a call's state. `unset`, `set`, `export` and `trap` cannot be shadowed.

# Prints a snapshot: the directory, the variables, and those that are exported.
__spawnkeep_snapshot() {
  @IS_OPEN@ || return
  # dash names no descriptor above 9. A Mac's sh is bash, and there a path in `/dev/fd` is not dependable.
  case ${BASH_VERSION-} in
    '') __spawnkeep_print "$1" >>/dev/fd/@REPORT_FD@ ;;
    *) eval '__spawnkeep_print "$1" >&@REPORT_FD@' ;;
  esac
}

__spawnkeep_print() {
  printf '\0%s\0' "$1"
  pwd || printf '%s\n' "${PWD-}"
  printf '\0'
  set
  printf '\0'
  export -p
  printf '\0end\0'
}

__spawnkeep_save() {
  __spawnkeep_status=$?
  unset -f printf pwd
  __spawnkeep_snapshot after || :
  return $__spawnkeep_status
}

# An alias makes this stand in for `trap`, so that a script's EXIT trap does not replace ours. The state
# is saved before the script's trap, which may call `exit`, and again after it.
__spawnkeep_trap() {
  trap "$@" && { __spawnkeep_add_saving "$@"; } 2>/dev/null
}

__spawnkeep_add_saving() {
  [ "${1-}" != -- ] || shift
  case $#:${1-} in
    1:* | *:- | *:[0-9] | *:[0-9][0-9]) __spawnkeep_action=: ;;
    *) __spawnkeep_action=${1-} ;;
  esac
  for __spawnkeep_signal; do
    case $__spawnkeep_signal in
      0 | EXIT | exit)
        # A subshell has the same `$$`, and only a child can tell the two apart.
        [ "$(PATH=/usr/bin:/bin; exec sh -c 'echo $PPID')" != $$ ] || trap @SAVE@"
$__spawnkeep_action
"@SAVE@ EXIT
        ;;
    esac
  done
}
