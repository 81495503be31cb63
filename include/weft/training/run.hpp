// The options of `fit`, and what it gives back.
#pragma once

#include "weft/training/history.hpp"

namespace weft::training { inline namespace WEFT_CONFIG {

struct FitOptions {
  /// The run ends at the first of these that is not 0, or after one epoch. Both count from its start, before any
  /// resume.
  Index epochs = 0;
  std::int64_t steps = 0;

  /// Gets `latest.safetensors`, `best.safetensors` and the files of a `Log`. Empty writes nothing.
  std::string folder = {};

  /// Goes on from the folder's latest checkpoint, if it has one. Without this, a folder with a run's files is an error.
  bool resume = false;

  std::int64_t validate_every = 0;    ///< steps; 0 is each epoch. The last step is validated too
  std::int64_t checkpoint_every = 0;  ///< steps; a checkpoint also follows each validation
  std::int64_t log_every = 50;        ///< the steps that each point of a training curve is the mean of

  /// The name of the figure that decides the best checkpoint and early stopping. With neither, the loss is minimized.
  std::string minimize = {};
  std::string maximize = {};

  Index patience = 0;         ///< this many validations in a row with no improvement end the run; 0 never does
  double min_delta = 0;       ///< an improvement must be larger than this
  bool restore_best = false;  ///< a run that ends gives the model its best state back

  double max_grad_norm = 0;        ///< clips the norm of all gradients together; 0 does not
  bool capture = false;            ///< replays the step, with the same results
  bool stop_on_interrupt = false;  ///< Ctrl-C ends the run after its step, with a checkpoint

  bool progress = true;          ///< prints a progress bar
  std::string unit = "samples";  ///< what the bar calls them

  bool save_frozen = true;  ///< false leaves frozen parameters out of the checkpoints, as `io::trainable` does
};

/// Where a run stands. Callbacks get it, and `fit` returns it.
struct Run {
  std::int64_t step = 0;  ///< steps taken
  Index epoch = 0;        ///< epochs finished

  /// `NAME/train` and `NAME/validation` for the loss and each metric, and `lr`. A callback may add its own curves.
  History history;

  double best = 0;             ///< the best value of the figure that is minimized or maximized
  std::int64_t best_step = 0;  ///< 0 until there is one

  /// A callback may set either. A stopped run is over, and an interrupted one goes on when it is resumed.
  bool stopped = false;      ///< by early stopping
  bool interrupted = false;  ///< by Ctrl-C
};

}}  // namespace weft::training::WEFT_CONFIG
