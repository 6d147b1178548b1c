# Until a call has started a job, zsh's `$!` is 0, and `kill $!` would end the call itself. In bash it fails.

kill() {
  if [[ $! == ${__spawnkeep_script[no_job]-0} && ${@[-1]-} == $! ]]; then
    builtin print -ru2 'kill: $! is not set, since this call has started no job'
    builtin return 1
  fi
  builtin kill "$@"
}
