# Reads the system's login file. Debian's sets PATH anew, so the folders that it has dropped are put back at the end.

__spawnkeep_rest=${PATH-}:
[ ! -r /etc/profile ] || . /etc/profile
while [ -n "$__spawnkeep_rest" ]; do
  __spawnkeep_folder=${__spawnkeep_rest%%:*}
  __spawnkeep_rest=${__spawnkeep_rest#*:}
  case ::$PATH: in
    *:"$__spawnkeep_folder":*) ;;
    *) PATH=$PATH:$__spawnkeep_folder ;;
  esac
done
unset __spawnkeep_folder __spawnkeep_rest
