# Stands first on a command's PATH, as `git`. The line above this one sets $git to the real one.
#
# The user's repositories are read-only to commands. So for a subcommand that may write, this asks
# the host for a private copy of the metadata, runs git on that, and has the host import what
# changed. Any other repository is used as it is. No guard depends on this script.

channel=${TOOLKEEP_GIT_CHANNEL-}
[[ -p $channel/requests ]] || exec "$git" "$@"

options=()
while [[ ${1-} == -* ]]; do
  case $1 in
    -C | -c | --git-dir | --work-tree | --namespace | --config-env) options+=("$1") && shift ;;
    -h | --help | -v | --version | --exec-path | --*-path) exec "$git" "${options[@]}" "$@" ;;
  esac
  [[ $# -gt 0 ]] && options+=("$1") && shift
done

run_directly() { exec "$git" "${options[@]}" "$@"; }

# Sends a request, and leaves the host's answer in $answer and $detail.
ask() {
  {
    printf '%s\0' "$1" "$ticket" "$git_dir" 1<>"$channel/requests"
    read -r answer detail
  } <>"$channel/$ticket.answer"
}

fail() {
  echo "fatal: $*" >&2
  exit 128
}

case ${1-} in
  '' | clone | help | rev-parse | version) run_directly "$@" ;;
  init)
    again='^init( -q| --quiet| \.| -b [^ ]+| --initial-branch=[^ ]+)*$'
    [[ -e .git && ${#options[@]} == 0 && $* =~ $again ]] || run_directly "$@"
    ;;
  blame | cat-file | check-ignore | describe | diff | diff-files | diff-index | diff-tree | \
    for-each-ref | grep | log | ls-files | ls-tree | merge-base | rev-list | show | status)
    [[ -e $channel/always-copy ]] || run_directly "$@"
    ;;
esac
[[ ${1-} == worktree && ${2-} == list ]] && run_directly "$@"

git_dir=$("$git" "${options[@]}" rev-parse --absolute-git-dir 2>/dev/null) || run_directly "$@"
ticket=$$-$RANDOM
command -p mkfifo "$channel/$ticket.answer" || run_directly "$@"
case " $* " in
  ' worktree '*) ask worktree ;;
  ' submodule '*'add '* | ' submodule '*'update '* | ' submodule '*'deinit '*) ask submodule ;;
  *) ask open ;;
esac
[[ $answer == refused ]] && fail "$detail"
[[ $answer == copied ]] || run_directly "$@"

private=(--git-dir="$channel/$ticket/$detail")
top=$("$git" "${options[@]}" rev-parse --show-toplevel 2>/dev/null) && private+=(--work-tree="$top")
trap : INT TERM HUP # what git did before a signal stopped it is imported too
"$git" "${options[@]}" "${private[@]}" -c gc.auto=0 -c maintenance.auto=false \
  -c core.splitIndex=false -c core.fsmonitor=false "$@"
code=$?
ask close
[[ $answer == refused ]] && fail "$detail"
exit $code
