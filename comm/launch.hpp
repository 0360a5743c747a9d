#pragma once

// What the environment says of how this process was started.

namespace rankfold::comm {

/// Whether mpirun or srun started it.
bool launched();

/// Whether the launcher may have started other ranks. If not, MPI is not needed.
bool may_have_peers();

/// Throws if a launcher started several tasks without joining them, since each would write the same files.
void refuse_separate_worlds();

/// How long a failed rank waits for the others before it aborts them: RANKFOLD_TIMEOUT, or 30.
double patience_seconds();

}  // namespace rankfold::comm
