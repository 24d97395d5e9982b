# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Completion for drbd-rdma. Commands, options and choices come from its --help.

_drbd_rdma() {
	local word=$2 previous=$3 command=${COMP_WORDS[1]} help words
	if [ "$COMP_CWORD" = 1 ]; then
		words="--help --version $("$1" --help | sed -n 's/^    \([a-z]\+\) .*/\1/p')"
	else
		case $previous in
		-o | --output) compopt -o default; return ;;
		--timeout | --path | --size | --port | --seconds | --rounds | --network | --add-network) return ;;
		esac
		help=$("$1" "$command" --help 2>/dev/null)
		case $previous:$word in
		*:-*) words=$(grep -oE -- '--[a-z-]+' <<<"$help" | sort -u) ;;
		-r:* | --resource:* | trial:*) words=$(drbdadm sh-resources 2>/dev/null) ;;
		*) words=$(sed -n 's/^  {\(.*\)}$/\1/p' <<<"$help" | tr , ' ') ;;
		esac
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -F _drbd_rdma drbd-rdma
