# A script that writes the manual page OUTPUT from TEMPLATE, with the verbs that PROGRAM declares.
execute_process(COMMAND ${PROGRAM} manual OUTPUT_VARIABLE VERBS OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
configure_file(${TEMPLATE} ${OUTPUT} @ONLY)
file(TOUCH ${OUTPUT})
