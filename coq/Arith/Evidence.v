(** What the search hands to [Check.refutes]. Positions count from 0. The types have their own list
    constructors because Coq reads those several times faster than polymorphic ones. *)

From Coq Require Import ZArith.
From Cuq Require Import Kernel.Expression.

Inductive positions := Done | At (position : Z) (rest : positions).

(** Hypotheses that are equations, each with the side that it is solved for. *)
Inductive equations := Solved | ForLeft (position : Z) (rest : equations) | ForRight (position : Z) (rest :
  equations).

(** An expression that may point at a subterm of the hypotheses in use. *)
Inductive term :=
| Subterm (position : Z)
| Number (value : Z)
| Apply (op : binary_op) (left right : term)
| Counted (what : bit_count) (operand : term).

(** [Lemmas.statement] says what each one states. *)
Inductive rule :=
| Meaning | Wrapping | Congruent | Scale | Vanish | PowerOrder | Commute
| MaskStep | LowMask | OneBit | BitRange | XorCancel | XorMask | CountBound
| OneHot | LowestBit | CountHalf | CountPower | BitRank | Between.

Inductive terms := End | With (first : term) (rest : terms).

Inductive lemmas := NoMore | Use (r : rule) (operands : terms) (rest : lemmas).

(** A sum of known inequalities, which are counted from the newest. *)
Inductive sum := Zero | Plus (weight fact : Z) (rest : sum).

Inductive refutation :=
| Absurd (negative : sum)
| Derive (rounded : sum) (next : refutation)
| Cases (disjunction : Z) (left right : refutation)
| Splinter (inequality : Z) (tight slack : refutation).

Record evidence := Make { solved : equations; used : positions; instances : lemmas; steps : refutation }.
