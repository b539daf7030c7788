# Stands first on a command's PATH, as `git`. Above, $git is set to the real one and $script to this.
#
# The user's repositories are read-only to commands. So for a subcommand that may write, this asks
# the host for a private copy of the metadata, runs git on that, and has the host import what
# changed. Any other repository is used as it is. No guard depends on this script.

channel=${TOOLKEEP_GIT_CHANNEL-}
[[ -p $channel ]] || exec "$git" "$@"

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
    printf '%s\0' "$1" "$ticket" "$git_dir" 1<>"$channel"
    read -r answer detail
  } <>"$channel.$ticket.answer"
}

fail() {
  echo "fatal: $*" >&2
  exit 128
}

# Git's own `submodule update` always rewrites each submodule's config, which is read-only.
update_submodules() {
  local init= recursive= paths=() word entry commit path key url
  for word; do
    case $word in
      --init) init=$word ;;
      --recursive) recursive=$word ;;
      -q | --quiet | --) ;;
      -*) fail "$word can't be used here (setting: git_write); leave it out, or use git -C PATH" ;;
      *) paths+=("$word") ;;
    esac
  done
  [[ -z $init ]] || "$script" "${options[@]}" submodule -q init -- "${paths[@]}" || exit
  while IFS= read -r entry <&3; do
    [[ $entry == 160000\ * ]] || continue
    read -r _ commit _ <<<"$entry"
    path=${entry#*$'\t'}
    key=$("$git" config -f "$top/.gitmodules" --name-only --fixed-value --get-regexp path "$path")
    url=$("$git" -C "$top" config "${key%path}url") || continue
    path=$top/$path
    [[ -e $path/.git ]] || "$git" "${options[@]}" clone -qn -- "$url" "$path" || exit
    "$git" -C "$path" cat-file -e "$commit" || "$script" -C "$path" fetch -q origin "$commit" || exit
    "$script" -C "$path" checkout -q "$commit" || exit
    [[ -z $recursive ]] || "$script" "${options[@]}" -C "$path" submodule update $init $recursive || exit
  done 3<<<"$("$git" "${options[@]}" -c core.quotePath=false ls-files --stage --full-name -- "${paths[@]}")"
}

case ${1-} in
  '' | clone | help | rev-parse | version) run_directly "$@" ;;
  init)
    again='^init( -q| --quiet| \.| -b [^ ]+| --initial-branch=[^ ]+)*$'
    [[ -e .git && ${#options[@]} == 0 && $* =~ $again ]] || run_directly "$@"
    ;;
  blame | cat-file | check-ignore | describe | diff | diff-files | diff-index | diff-tree | \
    for-each-ref | grep | log | ls-files | ls-tree | merge-base | rev-list | show | status)
    [[ -e $channel.always-copy ]] || run_directly "$@"
    ;;
esac
[[ ${1-} == worktree && ${2-} == list ]] && run_directly "$@"

git_dir=$("$git" "${options[@]}" rev-parse --absolute-git-dir 2>/dev/null) || run_directly "$@"
ticket=$$-$RANDOM
command -p mkfifo "$channel.$ticket.answer" || run_directly "$@"
case " $* " in
  ' worktree '* | ' submodule '*'update '* | ' submodule '*'deinit '*) ask check ;;
  ' submodule '*'add '*) if [[ -e ${!#}/.git ]]; then ask open; else ask check; fi ;;
  *) ask open ;;
esac
[[ $answer == refused ]] && fail "$detail"
[[ $answer == direct ]] && run_directly "$@"

top=$("$git" "${options[@]}" rev-parse --show-toplevel 2>/dev/null)
if [[ $answer == guarded ]]; then
  case " $* " in
    ' worktree '*) advice="for a second checkout, run git clone --shared . FOLDER" ;;
    *' add '*) advice="first run git clone URL PATH, then git submodule add URL PATH" ;;
    *' update '*)
      until [[ $1 == update ]]; do shift; done
      update_submodules "${@:2}"
      exit 0
      ;;
    *) advice="ask the user to run it" ;;
  esac
  fail "git $1 can't do that here (setting: git_write); $advice"
fi

private=(--git-dir="$channel.$ticket/$detail")
[[ $top ]] && private+=(--work-tree="$top")
if [[ -e $top/.gitmodules ]]; then # the runs of git that git starts in them must come here too
  programs=$channel.$ticket/programs
  mkdir "$programs" && ln -s "$("$git" --exec-path)"/* "$programs"
  ln -sf "$script" "$programs/git" && export GIT_EXEC_PATH=$programs
fi
trap : INT TERM HUP # what git did before a signal stopped it is imported too
"$git" "${options[@]}" "${private[@]}" -c gc.auto=0 -c maintenance.auto=false \
  -c core.splitIndex=false -c core.fsmonitor=false "$@"
code=$?
ask close
[[ $answer == refused ]] && fail "$detail"
exit $code
