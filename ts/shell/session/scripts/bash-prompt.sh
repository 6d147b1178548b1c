# Runs the prompt hooks once. From bash 5.1 on, there can be an array of them.

# A hook may write the history, of which this shell has none. So that goes to a path that cannot exist.
HISTFILE=/dev/null/none
for __spawnkeep_hook in ${PROMPT_COMMAND+"${PROMPT_COMMAND[@]}"}; do
  \builtin eval -- "$__spawnkeep_hook"
done
\builtin set +eu
\builtin trap - DEBUG
\builtin unset -v PROMPT_COMMAND PS0 PS1 PS2 HISTFILE
