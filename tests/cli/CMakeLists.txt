weft_suite(cli
  SOURCES npy_test.c run_test.c formula_test.c evaluate_test.c command_test.c measure_test.c
  LIBRARIES client_fixture weft_commands)
