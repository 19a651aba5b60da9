# Completion for bash, and for zsh after bashcompinit. Commands, options and choices come from the program's --help.
_lockstep() {
    local program=${COMP_WORDS[0]/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    local help words index
    if ((COMP_CWORD == 1)); then
        words=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z]*\) .*/\1/p')
        COMPREPLY=($(compgen -W "$words --help --version" -- "$word"))
        return
    fi

    COMPREPLY=()
    for ((index = 2; index < COMP_CWORD; index++)); do
        [[ ${COMP_WORDS[index]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((index + 1))
        elif ((COMP_CWORD == index + 1)); then
            COMPREPLY=($(compgen -c -- "$word"))
        fi
        return
    done

    help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null)
    if [[ $word == -* ]]; then
        words=$(sed -n 's/^  \(-[-a-z,]*\).*/\1/p' <<<"$help" | tr , ' ')
    elif [[ $before =~ ^--[-a-z]+$ ]]; then
        words=$(sed -n "s/^  $before [^ {]*{\([-a-z0-9,]*\)}.*/\1/p" <<<"$help" | tr , ' ')
    fi
    # With no match, the shell completes file names.
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _lockstep lockstep
