# Reads the user's login files, and then `.bashrc` if they have not, as terminals differ in which they read.

set -T
builtin trap '[[ ! ${BASH_SOURCE-} -ef ~/.bashrc ]] || __spawnkeep_seen=1' DEBUG
for __spawnkeep_file in ~/.bash_profile ~/.bash_login ~/.profile; do
  if [[ -r $__spawnkeep_file ]]; then
    . "$__spawnkeep_file"
    break
  fi
done
builtin trap - DEBUG
set +T
[[ ${__spawnkeep_seen-} || ! -r ~/.bashrc ]] || . ~/.bashrc
set +eu
builtin trap - DEBUG

# Completions would only slow every call down.
unset -v HISTFILE BASH_COMPLETION_VERSINFO _xspecs
__spawnkeep_completions=$(builtin complete -p)
__spawnkeep_unwanted=$(
  IFS=$'\n'
  set -f
  shopt -s extdebug
  for entry in $(builtin declare -F $(builtin compgen -A function)); do
    name=${entry%% *}
    if [[ $entry == */bash[-_]completion* ]] || [[ $name == _* && $__spawnkeep_completions == *"-F $name "* ]]; then
      builtin printf '%q ' "$name"
    fi
  done
)
builtin eval "unset -f $__spawnkeep_unwanted"
