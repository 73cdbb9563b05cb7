# Completion of tranche for fish. The program itself knows the candidates.
function __tranche_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    if set -l dashes (contains -i -- -- $words)
        set -e words[1..$dashes]
        complete -C (string join -- ' ' (string escape -- $words) "$current")
        return
    end

    set -l candidates (command $words[1] complete -- $words[2..] "$current" 2>/dev/null)
    if test "$candidates[1]" = :files
        __fish_complete_path "$current"
    else
        string join \n -- $candidates
    end
end
complete -c tranche -f -a '(__tranche_complete)'
