// Attention in square blocks of scores. A block is held transposed, with a row for each key and a lane for each query:
// the softmax then never works across lanes, and the block is already a right-hand side for the tile.
#pragma once

#include "weft/core/philox.hpp"
#include "weft/kernels/attention.hpp"
#include "weft/kernels/cpu/math/exponential.hpp"
#include "weft/kernels/cpu/parallel.hpp"
#include "weft/kernels/cpu/product.hpp"
#include "weft/kernels/cpu/scratch.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// What both passes do to one block of one head.
template <class T>
struct ScoreBlock {
  static constexpr Index side = freestanding ? larger<Index>(8, panel_width<T>) : 64;
  static constexpr Index pitch = spread_pitch<T>(side);  // of each array with a lane for each query

  const Attention<T>& kernel;
  T* room;  // null while the arrays are only being measured
  Index used = 0;
  Index head = 0;
  Index first_query = 0, queries = 0;
  Index first_key = 0, keys = 0;
  Matrix<T> key{}, value{};

  Index key_pitch = spread_pitch<T>(round_up(kernel.depth, lanes<T>));
  Index value_pitch = spread_pitch<T>(round_up(kernel.value_depth, lanes<T>));
  T* query_columns = take(kernel.depth * pitch);  // scaled
  T* key_rows = take(side * key_pitch);
  T* value_rows = take(side * value_pitch);
  T* scores = take(side * pitch);
  T* kept = take(kernel.seed != nullptr ? side * pitch : 0);  // dropout's factors
  T* top = take(side);
  T* total = take(side);
  Lookahead* lookahead = nullptr;

  ScoreBlock(const Attention<T>& given, T* space) : kernel(given), room(space) {}

  T* take(Index count) {
    used += count;
    return room == nullptr ? room : room + (used - count);
  }

  // The head's element (row, column).
  template <class U>
  WEFT_NOINLINE U* place(const Heads<U>& heads, Index row, Index column = 0) const {
    const int rank = kernel.batch.size();
    U* data = heads.data + row * heads.strides[rank] + column * heads.strides[rank + 1];
    Index rest = head;
    for (int axis = rank - 1; rest > 0; rest /= kernel.batch[axis--])
      data += rest % kernel.batch[axis] * heads.strides[axis];
    return data;
  }

  template <class U>
  Index row_step(const Heads<U>& heads) const {
    return heads.strides[kernel.batch.size()];
  }

  template <class U>
  Matrix<T> matrix(const Heads<U>& heads, Index row, Index column = 0) const {
    return {place(heads, row, column), row_step(heads), heads.strides.back()};
  }

  // A head of one block uses each row too little to hide the wait for it, so the next head's rows are asked for.
  bool fetches_next_head() const {
    return !freestanding && kernel.queries <= side && kernel.keys <= side && head + 1 < product(kernel.batch);
  }

  template <class U>
  Lookahead::Span next_head(const Heads<U>& heads, Index rows, Index columns) {
    if (heads.data == nullptr) return {};
    ++head;
    const Lookahead::Span span = Lookahead::of(matrix(heads, 0), rows, columns);
    --head;
    return span;
  }

  Lookahead next_inputs() {
    return {{next_head(kernel.query, kernel.queries, kernel.depth), next_head(kernel.key, kernel.keys, kernel.depth),
             next_head(kernel.value, kernel.keys, kernel.value_depth)},
            5};
  }

  void multiply_ahead(Product<T> product) const {
    product.lookahead = lookahead;
    multiply(product);
  }

  T* statistics() const { return kernel.statistics + head * 2 * kernel.queries + first_query; }

  // Rows of whole vectors, which the tile reads where they lie.
  static Panels<T> in_place(const T* data, Index step = pitch) {
    Panels<T> panels(Matrix<T>{data, step, 1});
    panels.packed = true;
    return panels;
  }

  // Multiplies the first `columns` of each row, and the rest of their last vector.
  WEFT_NOINLINE static void scale_rows(T* data, Index rows, Index columns, Index step, T factor) {
    for (Index i = 0; i < rows; ++i, data += step) {
      for (Index at = 0; at < columns; at += lanes<T>) (Pack<T>::load(data + at) * factor).store(data + at);
    }
  }

  void start_queries(Index first) {
    first_query = first;
    queries = smaller(side, kernel.queries - first);
    copy_matrix(matrix(kernel.query, first).transposed(), kernel.depth, queries, query_columns, pitch, true);
    scale_rows(query_columns, kernel.depth, queries, pitch, kernel.scale);
  }

  Index key_end() const { return kernel.causal ? smaller(kernel.keys, first_query + queries) : kernel.keys; }
  bool on_diagonal() const { return kernel.causal && first_key == first_query; }

  // The queries that are scored at once. A panel as wide as the block could skip nothing beyond the diagonal.
  Index panel() const { return on_diagonal() ? smaller<Index>(panel_width<T>, 32) : panel_width<T>; }

  void start_keys(Index first) {
    first_key = first;
    keys = smaller(side, key_end() - first);
    key = matrix(kernel.key, first);
    value = matrix(kernel.value, first);
    if (queries > lanes<T>) {  // rows that lie far apart would evict each other
      copy_matrix(key, keys, kernel.depth, key_rows, key_pitch, true);
      copy_matrix(value, keys, kernel.value_depth, value_rows, value_pitch, true);
      key = {key_rows, key_pitch, 1};
      value = {value_rows, value_pitch, 1};
    }
    if (kernel.bias.data != nullptr) {
      copy_matrix(matrix(kernel.bias, first_query, first).transposed(), keys, queries, scores, pitch, true);
    }
    if (kernel.allowed.data != nullptr) start_from_flags();
    if (kernel.seed != nullptr) draw_kept();
  }

  void start_from_flags() const {
    constexpr T biases[] = {-infinity<T>, 0};
    const bool* const flags = place(kernel.allowed, first_query, first_key);
    const Index down = row_step(kernel.allowed);
    const Index across = kernel.allowed.strides.back();
    for (Index i = 0; i < round_up(queries, lanes<T>); ++i) {
      const bool* const row = flags + smaller(i, queries - 1) * down;
      for (Index j = 0; j < keys; ++j) scores[j * pitch + i] = biases[static_cast<int>(row[j * across])];
    }
  }

  // One counter serves a query and four keys.
  void draw_kept() const {
    constexpr int count = lanes<T>;
    const T factor = kernel.dropout < 1 ? 1 / (1 - kernel.dropout) : 0;
    for (Index j = 0; j < keys; j += 4) {
      for (Index i = 0; i < queries; i += count) {
        const auto line = static_cast<std::uint64_t>(head * kernel.queries + first_query + i);
        const auto group = static_cast<std::uint64_t>((first_key + j) / 4);
        std::uint32_t words[4][as_size(count)];
        for (int lane = 0; lane < count; ++lane) {
          words[0][lane] = static_cast<std::uint32_t>(line + static_cast<unsigned>(lane));
          words[1][lane] = static_cast<std::uint32_t>((line + static_cast<unsigned>(lane)) >> 32);
          words[2][lane] = static_cast<std::uint32_t>(group);
          words[3][lane] = static_cast<std::uint32_t>(group >> 32);
        }
        philox(static_cast<std::uint64_t>(*kernel.seed), words);
        for (int w = 0; w < 4; ++w) {
          const Pack<T> drawn = each_lane<T, count>(
              [&](int lane) { return static_cast<T>(static_cast<std::int32_t>(words[w][lane] >> 8)); });
          where(drawn < kernel.dropout * 0x1p24F, Pack<T>(0), factor).store(kept + (j + w) * pitch + i);
        }
      }
    }
  }

  // Scores each panel of queries, and calls `body(first, columns, rows)`: the panel sees no key from `rows` on.
  template <class Body>
  void for_each_panel(const Body& body) const {
    const bool masked = kernel.bias.data != nullptr || kernel.allowed.data != nullptr;
    for (Index first = 0; first < queries; first += panel()) {
      const Index columns = smaller(panel(), round_up(queries - first, lanes<T>));
      const Index rows = on_diagonal() ? smaller(keys, first + panel()) : keys;
      multiply_ahead(
          {rows, columns, kernel.depth, key, in_place(query_columns + first), scores + first, pitch, nullptr, masked});
      for (Index i = first; on_diagonal() && i < first + columns; i += lanes<T>) {
        for (Index j = i + 1; j < rows; ++j) {
          T* const at = scores + j * pitch + i;
          where(Pack<T>::iota() < static_cast<T>(j - i), -infinity<T>, Pack<T>::load(at)).store(at);
        }
      }
      body(first, columns, rows);
    }
  }

  // What scores are measured from. Where all are masked, their weights come out as 0 and not as NaN.
  WEFT_INLINE static Pack<T> origin(Pack<T> top_score) { return where(top_score == -infinity<T>, 0, top_score); }
};

template <class T>
struct AttentionForward : ScoreBlock<T> {
  using Block = ScoreBlock<T>;
  using Block::Block, Block::kernel, Block::pitch, Block::queries, Block::scores, Block::top, Block::total;

  T* sums = this->take(kernel.value_depth * pitch);

  // Turns the scores of the queries from `i` into weights, and brings what came before to their new top score.
  void weigh(Index i, Index rows) const {
    T* const column = scores + i;
    const bool is_first = this->first_key == 0;
    const Pack<T> before = is_first ? Pack<T>(-infinity<T>) : Pack<T>::load(top + i);
    Pack<T> even = before;
    Pack<T> odd = before;
    for (Index j = 0; j < rows; j += 2) {
      even = at_least(even, Pack<T>::load(column + j * pitch));
      odd = at_least(odd, Pack<T>::load(column + smaller(j + 1, rows - 1) * pitch));
    }
    const Pack<T> best = at_least(even, odd);
    const Pack<T> origin = Block::origin(best);
    const T* const factors = kernel.seed != nullptr ? this->kept + i : nullptr;
    Pack<T> sum = T{0};
    for (Index j = 0; j < rows; ++j) {
      const Pack<T> weight = exp_flushed(Pack<T>::load(column + j * pitch) - origin);
      sum += weight;
      (factors != nullptr ? weight * Pack<T>::load(factors + j * pitch) : weight).store(column + j * pitch);
    }
    if (!is_first) {
      const Pack<T> decay = exp_flushed(before - origin);
      sum = fma(Pack<T>::load(total + i), decay, sum);
      scale_sums(i, decay);
    }
    best.store(top + i);
    sum.store(total + i);
  }

  WEFT_INLINE void scale_sums(Index i, Pack<T> factor) const {
    T* at = sums + i;
    for (Index left = kernel.value_depth; left > 0; --left, at += pitch) (Pack<T>::load(at) * factor).store(at);
  }

  void attend(Index first_query_of_block) {
    Lookahead ahead[2]{};
    this->lookahead = this->fetches_next_head() ? ahead : nullptr;
    if (this->lookahead != nullptr) {
      ahead[0] = this->next_inputs();
      ahead[0].then = ahead + 1;
      ahead[1].spans[0] = this->next_head(kernel.out, kernel.queries, kernel.value_depth);
    }
    this->start_queries(first_query_of_block);
    for (Index j = 0; j < this->key_end(); j += Block::side) {
      this->start_keys(j);
      this->for_each_panel([&](Index first, Index columns, Index rows) {
        for (Index i = first; i < first + columns; i += lanes<T>) weigh(i, rows);
        this->multiply_ahead({kernel.value_depth, columns, rows, this->value.transposed(),
                              Block::in_place(scores + first), sums + first, pitch, nullptr, j > 0});
      });
    }
    for (Index i = 0; i < queries; i += lanes<T>) {
      const Pack<T> sum = Pack<T>::load(total + i);
      const Pack<T> reciprocal = where(sum == 0, 0, 1 / sum);
      scale_sums(i, reciprocal);
      if (kernel.statistics == nullptr) continue;
      const Index count = smaller<Index>(lanes<T>, queries - i);
      Block::origin(Pack<T>::load(top + i)).store(this->statistics() + i, count);
      reciprocal.store(this->statistics() + kernel.queries + i, count);
    }
    copy_matrix<T>({sums, 1, pitch}, queries, kernel.value_depth, this->place(kernel.out, this->first_query),
                   this->row_step(kernel.out));
  }
};

template <class T>
struct AttentionBackward : ScoreBlock<T> {
  using Block = ScoreBlock<T>;
  using Block::first_key, Block::first_query, Block::key_pitch, Block::value_pitch;
  using Block::kernel, Block::pitch, Block::queries, Block::scores, Block::side, Block::top, Block::total;

  const AttentionGradient<T>& gradients;
  T* query_rows = this->take(side * key_pitch);  // scaled
  T* given_rows = this->take(side * value_pitch);
  T* given_columns = this->take(kernel.value_depth * pitch);
  T* slopes = this->take(side * pitch);  // the scores' gradients
  T* query_sums = this->take(kernel.depth * pitch);
  T* means = this->take(side);  // of the weights' gradients, under the weights

  AttentionBackward(const AttentionGradient<T>& given, T* space) : Block(given.forward, space), gradients(given) {}

  void start_gradients() const {
    copy_matrix(this->matrix(kernel.query, first_query), queries, kernel.depth, query_rows, key_pitch, true);
    Block::scale_rows(query_rows, queries, kernel.depth, key_pitch, kernel.scale);
    copy_matrix(this->matrix(gradients.out, first_query), queries, kernel.value_depth, given_rows, value_pitch, true);
    copy_matrix<T>({given_rows, 1, value_pitch}, kernel.value_depth, queries, given_columns, pitch, true);
    const Matrix<T> out = this->matrix(kernel.out, first_query);
    for (Index i = 0; i < round_up(queries, lanes<T>); ++i) {
      const Index row = smaller(i, queries - 1);
      Pack<T> sum = T{0};
      for_each_vector<T>(kernel.value_depth, [&](Index at, auto count) {
        sum = fma(load(given_rows + row * value_pitch + at, count), load(out.from(row, at).data, count), sum);
      });
      means[i] = sum_lanes(sum);
      top[i] = this->statistics()[row];
      total[i] = this->statistics()[kernel.queries + row];
    }
  }

  // Turns scores into weights, and the weights' gradients into the scores'.
  void weigh(Index i, Index rows) const {
    const Pack<T> origin = Pack<T>::load(top + i);
    const Pack<T> reciprocal = Pack<T>::load(total + i);
    const Pack<T> mean = Pack<T>::load(means + i);
    const T* const factors = kernel.seed != nullptr ? this->kept : nullptr;
    T* const weights = scores;
    T* const slope = slopes;
    for (Index at = i; at < rows * pitch; at += pitch) {
      // A padding lane's score can exceed the top score that it borrowed.
      const Pack<T> weight = exp_flushed(at_most(Pack<T>::load(weights + at) - origin, 0)) * reciprocal;
      const Pack<T> factor = factors != nullptr ? Pack<T>::load(factors + at) : Pack<T>(1);
      (weight * fma(Pack<T>::load(slope + at), factor, -mean)).store(slope + at);
      (weight * factor).store(weights + at);
    }
  }

  // to[keys, depth] += block x rows. On the diagonal, a strip of keys skips the queries before it.
  void add_to_keys(const Heads<T>& to, Index depth, const T* block, const T* rows, Index step) const {
    if (to.data == nullptr) return;
    T* const sums = this->place(to, first_key);
    const Index sum_step = this->row_step(to);
    const Index strip = this->on_diagonal() ? this->panel() : side;
    const bool has_sums = first_query > 0 && !this->on_diagonal();
    for (Index j = 0; j < this->keys; j += strip) {
      this->multiply_ahead({smaller(strip, this->keys - j),
                            depth,
                            queries - j,
                            {block + j * pitch + j, pitch, 1},
                            Block::in_place(rows + j * step, step),
                            sums + j * sum_step,
                            sum_step,
                            nullptr,
                            has_sums});
    }
  }

  void clear_unseen_keys(const Heads<T>& to, Index depth) const {
    for (Index j = this->key_end(); j < kernel.keys && to.data != nullptr; ++j) {
      WEFT_LIBC(memset)(this->place(to, j), 0, static_cast<std::size_t>(depth) * sizeof(T));
    }
  }

  void add_block() const {
    this->for_each_panel([&](Index first, Index columns, Index rows) {
      this->multiply_ahead({rows, columns, kernel.value_depth, this->value, Block::in_place(given_columns + first),
                            slopes + first, pitch});
      for (Index i = first; i < first + columns; i += lanes<T>) weigh(i, rows);
      if (gradients.query.data != nullptr) {
        this->multiply_ahead({kernel.depth, columns, rows, this->key.transposed(), Block::in_place(slopes + first),
                              query_sums + first, pitch, nullptr, first_key > 0});
      }
      if (gradients.bias.data != nullptr) {
        copy_matrix<T>({slopes + first, 1, pitch}, smaller(columns, queries - first), rows,
                       this->place(gradients.bias, first_query + first, first_key), this->row_step(gradients.bias));
      }
    });
    add_to_keys(gradients.key, kernel.depth, slopes, query_rows, key_pitch);
    add_to_keys(gradients.value, kernel.value_depth, scores, given_rows, value_pitch);
  }

  void differentiate_head() {
    Lookahead ahead[3]{};
    this->lookahead = this->fetches_next_head() ? ahead : nullptr;
    if (this->lookahead != nullptr) {
      ahead[0] = this->next_inputs();
      ahead[0].then = ahead + 1;
      ahead[1] = {{this->next_head(kernel.out, kernel.queries, kernel.value_depth),
                   this->next_head(gradients.out, kernel.queries, kernel.value_depth),
                   this->next_head(gradients.query, kernel.queries, kernel.depth)},
                  1,
                  ahead + 2};
      ahead[2] = {{this->next_head(gradients.key, kernel.keys, kernel.depth),
                   this->next_head(gradients.value, kernel.keys, kernel.value_depth)}};
    }
    for (Index i = 0; i < kernel.queries; i += side) {
      this->start_queries(i);
      start_gradients();
      for (Index j = 0; j < this->key_end(); j += side) {
        this->start_keys(j);
        add_block();
      }
      if (gradients.query.data == nullptr) continue;
      Block::scale_rows(query_sums, kernel.depth, queries, pitch, kernel.scale);
      copy_matrix<T>({query_sums, 1, pitch}, queries, kernel.depth, this->place(gradients.query, i),
                     this->row_step(gradients.query));
    }
    clear_unseen_keys(gradients.key, kernel.depth);
    clear_unseen_keys(gradients.value, kernel.value_depth);
  }
};

template <class T>
WEFT_INLINE Team attention_team(const Context& context, const Attention<T>& kernel) {
  const Index scores = work_of(product(kernel.batch) * kernel.queries, kernel.keys);
  return team_for(context, Gate::attention, work_of(scores, kernel.depth + kernel.value_depth));
}

// In both passes there is at least one query and one key.
template <class T>
void run(const Attention<T>& kernel, Context& context) {
  constexpr Index side = ScoreBlock<T>::side;
  const Team team = attention_team(context, kernel);
  const Scratch<T> room(context, AttentionForward<T>(kernel, nullptr).used, team.workers);
  if (!room) return;
  const Index blocks = divide_up(kernel.queries, side);
  for_each_range(context, team, Cap::attention_heads, product(kernel.batch) * blocks, 1,
                 [&](Index begin, Index end, int worker) {
                   AttentionForward<T> pass(kernel, room.data(worker));
                   for (Index number = begin; number < end; ++number) {
                     // Early and late queries take turns, which evens out causal work.
                     const Index turn = number % blocks;
                     pass.head = number / blocks;
                     pass.attend((turn % 2 == 0 ? turn / 2 : blocks - 1 - turn / 2) * side);
                   }
                 });
}

template <class T>
void run(const AttentionGradient<T>& kernel, Context& context) {
  const Team team = attention_team(context, kernel.forward);
  const Scratch<T> room(context, AttentionBackward<T>(kernel, nullptr).used, team.workers);
  if (!room) return;
  for_each_range(context, team, Cap::attention_heads, product(kernel.forward.batch), 1,
                 [&](Index begin, Index end, int worker) {
                   AttentionBackward<T> pass(kernel, room.data(worker));
                   for (pass.head = begin; pass.head < end; ++pass.head) pass.differentiate_head();
                 });
}

}}  // namespace weft::detail::kernels::WEFT_ISA
