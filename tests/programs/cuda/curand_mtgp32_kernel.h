// clang's CUDA support includes this header of cuRAND's, which the tests do not install or use.
