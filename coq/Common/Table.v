(** Total maps whose keys are short lists of integers. *)

From Coq Require Import ZArith Lia List FMapPositive.
Import ListNotations.

Definition key := list Z.

(** A prefix code, so that different keys get different numbers. *)
Fixpoint push_positive (p rest : positive) : positive :=
  match p with
  | xH => rest~0
  | xO q => (push_positive q rest)~0~1
  | xI q => (push_positive q rest)~1~1
  end%positive.

Definition push (z : Z) (rest : positive) : positive :=
  match z with
  | Z0 => rest~0
  | Zpos p => (push_positive p rest)~0~1
  | Zneg p => (push_positive p rest)~1~1
  end%positive.

(** The last integer needs no prefix code, so it is best to make that the largest. *)
Fixpoint code (k : key) : positive :=
  match k with
  | [] => 1
  | [Z0] => 2
  | [Zpos p] => p~0~0
  | [Zneg p] => p~1~0
  | z :: rest => (push z (code rest))~1
  end%positive.

Lemma push_positive_injective p : forall q r s, push_positive p r = push_positive q s -> p = q /\ r = s.
Proof.
  induction p as [p IH | p IH |]; intros [q | q |] r s same; try discriminate;
    injection same as same; try (apply IH in same as [-> ->]); subst; auto.
Qed.

Lemma push_injective a b r s : push a r = push b s -> a = b /\ r = s.
Proof. destruct a, b; intros [= same]; try apply push_positive_injective in same as [-> ->]; auto. Qed.

Lemma code_longer a b rest : code (a :: b :: rest) = (push a (code (b :: rest)))~1%positive.
Proof. now destruct a. Qed.

Lemma code_injective k : forall l, code k = code l -> k = l.
Proof.
  induction k as [| a [| a' k] IH]; intros [| b [| b' l]]; rewrite ?code_longer; try easy.
  all: try (now destruct a); try (now destruct b).
  - destruct a, b; cbn; congruence.
  - intros same. assert (push a (code (a' :: k)) = push b (code (b' :: l))) as [-> ->%IH]%push_injective
      by congruence.
    reflexivity.
Qed.

Definition same_key (k l : key) : bool := Pos.eqb (code k) (code l).

Lemma same_key_spec k l : Bool.reflect (k = l) (same_key k l).
Proof.
  unfold same_key. destruct (Pos.eqb_spec (code k) (code l)); constructor; [now apply code_injective | congruence].
Qed.

Record table (A : Type) := Table { default : A; bindings : PositiveMap.t A }.
Arguments Table {A}. Arguments default {A}. Arguments bindings {A}.

Definition constant {A} (a : A) : table A := Table a (PositiveMap.empty A).

Definition lookup {A} (t : table A) (k : key) : A :=
  match PositiveMap.find (code k) (bindings t) with Some a => a | None => default t end.

Definition bind {A} (t : table A) (k : key) (a : A) : table A :=
  Table (default t) (PositiveMap.add (code k) a (bindings t)).

Lemma lookup_constant {A} (a : A) k : lookup (constant a) k = a.
Proof. unfold lookup; cbn. now rewrite PositiveMap.gempty. Qed.

Lemma lookup_bind {A} (t : table A) k a l : lookup (bind t k a) l = if same_key k l then a else lookup t l.
Proof.
  unfold lookup, bind, same_key; cbn. destruct (Pos.eqb_spec (code k) (code l)) as [-> | other].
  - now rewrite PositiveMap.gss.
  - now rewrite PositiveMap.gso by congruence.
Qed.

(** [count] integers upwards from [first]. *)
Fixpoint upwards (first : Z) (count : nat) : list Z :=
  match count with O => [] | S more => first :: upwards (Z.succ first) more end.

Definition range (first count : Z) : list Z := upwards first (Z.to_nat count).

Lemma in_upwards count : forall first z, In z (upwards first count) <-> (first <= z < first + Z.of_nat count)%Z.
Proof. induction count as [| more IH]; intros first z; cbn [upwards In]; [| rewrite IH]; lia. Qed.

Lemma in_range first count z : In z (range first count) <-> (first <= z < first + count)%Z.
Proof. unfold range. rewrite in_upwards. lia. Qed.
