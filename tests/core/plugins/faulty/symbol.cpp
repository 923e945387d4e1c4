extern "C" const int some_other_symbol = 0;
