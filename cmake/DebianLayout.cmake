# A script that cpack runs on the staged files. It moves the few that Debian keeps in places of its own.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(share ${root}/usr/share)
file(MAKE_DIRECTORY ${root}/etc/tranche)
file(COPY_FILE ${share}/tranche/config.yaml ${root}/etc/tranche/config.yaml)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(COPY_FILE ${share}/doc/tranche/LICENSE ${share}/doc/tranche/copyright)
execute_process(COMMAND gzip -9n ${share}/man/man1/tranche.1 COMMAND_ERROR_IS_FATAL ANY)
# The builder's umask must not decide who can run the program.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
