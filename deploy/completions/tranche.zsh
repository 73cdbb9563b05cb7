#compdef tranche
# Completion of tranche for zsh. The program itself knows the candidates.
local dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
  shift $dashes words
  (( CURRENT -= dashes ))
  _normal
  return
fi

local -a candidates
candidates=(${(f)"$(${~words[1]} complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
if [[ $candidates[1] == :files ]]; then
  compset -P '--*='
  _files
else
  candidates=(${candidates/$'\t'/:})
  _describe -t values tranche candidates
fi
