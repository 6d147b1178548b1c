# Prints three lists of options. The last is only for bash 3, which has no BASHOPTS.

\builtin printf '%s\0%s\0' "$SHELLOPTS" "${BASHOPTS-}"
((BASH_VERSINFO > 3)) || \builtin shopt -s
\builtin printf '\0'
