// What the learner's loop puts to a coder other than the engine, and what that answers.
#pragma once
#include "engine/engine.hpp"

// How far the pursuit of each row goes.
struct Stops {
    Index capacity;
    double price = 0;             // the least that an atom must gain
    const int* limits = nullptr;  // the most atoms for each row; or null
    bool with_gains = false;      // whether the codes are wanted for their `gains` alone
};

// Rows to code on unit atoms. Both have the learner's float type.
struct Question {
    void *atoms, *rows;
    const Index* starts;  // the bounds of the blocks, if `n_blocks` is positive
    Index n_atoms, n_rows, n_blocks, first_draw;
    Method method;
    double heat;
    Stops stops;

    CodeRows codes;
    const double* penalties;  // what a lasso took off each row's weights; or null
    const double* gradients;  // minus the loss's, in each row; or null
    double smoothness;        // with those, the most that the loss's curvature can be
};
