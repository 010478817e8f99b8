(** Two functions of a few small numbers are compared by computing all their values. That covers every
    permutation of a fixed range, however it is written. Mirrored by [cuq_lsp/prove/phases/tables.py]. *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Import Proof.Pairs.
Import ListNotations.
Local Open Scope Z_scope.

(** [guard] and [image] call the arguments [Var 1], [Var 2] and so on. Each is below its size. *)
Record tabulated := Tabulated {
  arguments : list expr; sizes : list Z; guard : expr; image : expr; least : Z; greatest : Z
}.

Definition argument_at {A} (default : A) (l : list A) (x : positive) : A := nth (pred (Pos.to_nat x)) l default.

Definition applied (f : tabulated) : expr -> expr :=
  rename (fun e => match e with Var x => argument_at (Const 0) (arguments f) x | _ => Const 0 end).

Definition value_at (point : list Z) : expr -> Z :=
  eval (Context (fun _ => 0) (fun _ _ => 0)) (argument_at 0 point).

Definition below (size : Z) : list Z := map Z.of_nat (seq 0 (Z.to_nat size)).

Fixpoint points (sizes : list Z) : list (list Z) :=
  match sizes with
  | [] => [[]]
  | size :: others => let rests := points others in flat_map (fun x => map (cons x) rests) (below size)
  end.

(** Each value, with the first [shared] arguments that give it. *)
Definition rows (shared : nat) (f : tabulated) : list (Z * list Z) :=
  map (fun point => (value_at point (image f), firstn shared point))
    (filter (fun point => truth (value_at point (guard f))) (points (sizes f))).

Definition bucket (index : PositiveMap.t (list (list Z))) (value : Z) : list (list Z) :=
  match PositiveMap.find (Z.to_pos value) index with Some found => found | None => [] end.

Definition indexed : list (Z * list Z) -> PositiveMap.t (list (list Z)) :=
  fold_right (fun row index => PositiveMap.add (Z.to_pos (fst row)) (snd row :: bucket index (fst row)) index)
    (PositiveMap.empty _).

Fixpoint same_point (p q : list Z) : bool :=
  match p, q with x :: p, y :: q => (x =? y) && same_point p q | _, _ => true end.

Definition in_range (f : tabulated) : list (Z * list Z) -> bool :=
  forallb (fun row => (least f <=? fst row) && (fst row <=? greatest f)).

Definition tables_agree (shared : nat) (f g : tabulated) : bool :=
  let '(mine, theirs) := (rows shared f, rows shared g) in
  let index := indexed mine in
  (length (arguments f) =? length (sizes f))%nat && (length (arguments g) =? length (sizes g))%nat &&
  in_range f mine && in_range g theirs &&
  forallb (fun row => forallb (fun point => same_point point (snd row)) (bucket index (fst row))) theirs.

Definition domain (f : tabulated) : list expr :=
  applied f (guard f) ::
  map (fun '(x, size) => Binary OBoth (Binary OLe (Const 0) x) (Binary OLt x (Const size)))
    (combine (arguments f) (sizes f)).

Definition range (f : tabulated) : expr :=
  let value := applied f (image f) in
  Binary OBoth (Binary OLe (Const (least f)) value) (Binary OLe value (Const (greatest f))).

(** Equal values come only from points whose first [shared] arguments are equal. *)
Definition table_law (shared : nat) (f g : tabulated) : expr :=
  let alike := map (fun '(x, y) => Binary OEq x y) (combine (firstn shared (arguments f)) (firstn shared (arguments g))) in
  Binary OEither (negation (conjunction (domain f ++ domain g)))
    (conjunction [range f; range g;
                  Binary OEither (Binary ONe (applied f (image f)) (applied g (image g))) (conjunction alike)]).

Lemma indexed_complete all value point : In (value, point) all -> In point (bucket (indexed all) value).
Proof.
  induction all as [| [other first] all step]; [easy|]. intros listed. unfold bucket. cbn [indexed fold_right fst snd].
  destruct (Pos.eq_dec (Z.to_pos value) (Z.to_pos other)) as [same | different].
  - rewrite same, PositiveMap.gss. destruct listed as [[= _ ->] | found%step]; [now left | right].
    unfold bucket in *. now rewrite <- same.
  - rewrite PositiveMap.gso by assumption. destruct listed as [[= -> _] | found]; [easy | now apply step].
Qed.

Section Valuation.
  Variables (c : context) (v : valuation).

  Lemma applied_value f e : eval c v (applied f e) = value_at (map (eval c v) (arguments f)) e.
  Proof. apply rename_eval. intros []; try easy. intros _. symmetry. apply (map_nth (eval c v) _ (Const 0)). Qed.

  Lemma row_listed shared f : length (arguments f) = length (sizes f) -> Forall (holds c v) (domain f) ->
    In (eval c v (applied f (image f)), map (eval c v) (firstn shared (arguments f))) (rows shared f).
  Proof.
    intros lengths [guarded bounded]%Forall_cons_iff. rewrite applied_value, <- firstn_map.
    apply (in_map (fun point => (value_at point (image f), firstn shared point))), filter_In.
    split; [clear guarded | rewrite <- applied_value; now apply truth_spec]. revert lengths bounded.
    generalize (sizes f). induction (arguments f) as [| x rest step]; intros [| size others]; try easy; [now left|].
    intros [= lengths] [[low%holds_le high%holds_lt]%holds_both bounded]%Forall_cons_iff.
    apply in_flat_map. exists (eval c v x). split; [| apply (in_map (cons _)); auto].
    apply in_map_iff. exists (Z.to_nat (eval c v x)). rewrite in_seq. simpl in low, high. lia.
  Qed.

  Lemma range_holds f all point :
    in_range f all = true -> In (eval c v (applied f (image f)), point) all -> holds c v (range f).
  Proof.
    intros inside [?%Z.leb_le ?%Z.leb_le]%(proj1 (forallb_forall _ _) inside)%andb_prop.
    apply holds_both. now rewrite !holds_le.
  Qed.

  Theorem table_law_holds shared f g : tables_agree shared f g = true -> holds c v (table_law shared f g).
  Proof.
    unfold tables_agree. rewrite !andb_true_iff, !Nat.eqb_eq. intros ((((mine & theirs) & within) & within') & agree).
    apply holds_either. rewrite holds_negation.
    destruct (Z.eq_dec (eval c v (conjunction (domain f ++ domain g))) 0) as [| inside]; [now left | right].
    apply holds_conjunction, Forall_app in inside as [first%(row_listed shared) second%(row_listed shared)]; auto.
    apply holds_conjunction. repeat constructor; eauto using range_holds. apply holds_either. rewrite holds_ne.
    destruct (Z.eq_dec (eval c v (applied f (image f))) (eval c v (applied g (image g)))) as [same|]; [right | now left].
    apply (proj1 (forallb_forall _ _) agree) in second. rewrite same in first.
    apply indexed_complete, (proj1 (forallb_forall _ _) second) in first. apply holds_conjunction.
    revert first. cbn [snd]. generalize (firstn shared (arguments g)).
    induction (firstn shared (arguments f)) as [| x xs step]; intros [| y ys]; try now constructor.
    intros [equal%Z.eqb_eq others]%andb_prop. constructor; [now apply holds_eq | now apply step].
  Qed.
End Valuation.
