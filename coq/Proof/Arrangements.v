(** What [distinct] and [sorted] say of the last loads of two threads ([arranged_loads_hold]). *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Proof.UniformLoads.
Import ListNotations.
Local Open Scope Z_scope.

Lemma odd_remainder offset stride first :
  0 < stride -> (2 * offset + 1) mod (2 * stride) = 2 * first + 1 -> offset mod stride = first.
Proof.
  intros Positive. pose proof (Z.mod_pos_bound offset stride Positive). pose proof (Z.div_mod offset stride).
  rewrite <- (Z.mod_unique (2 * offset + 1) (2 * stride) (offset / stride) (2 * (offset mod stride) + 1)); lia.
Qed.

Section Execution.
  Variables (k : kernel) (X : execution) (V : view).
  Local Notation L := (launch_of X).
  Hypothesis executed : executes X k.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).

  Lemma relies_on_stated A x : In A (relies_on V) -> reads_element X A x -> keeps_to X A.
  Proof.
    intros Relies (t & a & Performed & _).
    assert (Launched : launched L t) by (apply (only_launched _ _ executed); now destruct (trace X t)).
    pose proof thread_goals_hold as Goal. unfold thread_goals in Goal. rewrite Forall_map, !Forall_app in Goal.
    destruct Goal as (_ & _ & Goal). apply (Forall_each _ _ _ A) in Goal; [| assumption].
    cbv beta in Goal. destruct (in_dec arrangement_eq_dec A (arrangements k)) as [Stated |];
      [exact (proj1 (Forall_forall _ _) (elements_as_stated _ _ executed) _ Stated)|].
    destruct (Forall_inv Goal (context_of L t) (fun _ => 0)). apply one_thread_holds; [apply executed | assumption].
  Qed.

  Lemma element_loaded A t v now r ghost i x :
    denotes (context_of L t) v now (store_of r ghost) -> records_last_loads X V t ghost ->
    In (i, x) (elements_loaded V A now) ->
    let value := eval (context_of L t) v in
    value i mod (2 * element_stride A) = 2 * first_element A + 1 ->
    exists offset, value i = 2 * offset + 1 /\ reads_element X A (offset, value x).
  Proof.
    intros Right Recalls ([s entry] & _ & Listed)%in_flat_map value. subst value.
    destruct (lookup s _) as [load |] eqn:Stable; [| easy].
    destruct (ghost_term (last_offset s) now) as [o |] eqn:Offset; [| easy].
    destruct (ghost_term (last_value s) now) as [e |] eqn:Value; [| easy].
    destruct (_ && _) eqn:Fits; [| easy].
    apply andb_prop in Fits as [[Buffer%buffer_beq_eq Width%Z.eqb_eq]%andb_prop Stride%Z.ltb_lt].
    destruct Listed as [Same | []]. apply pair_equal_spec in Same as [<- <-].
    apply Right in Offset, Value. cbn [store_of last_offset last_value] in Offset, Value. rewrite Offset.
    destruct (Recalls _ _ Stable) as [[Never _] | (offset & Odd & _ & n & q & written & Action)];
      unfold last_offset, last_value in *.
    - rewrite Never, Zmod_0_l. lia.
    - rewrite Odd. intros Aligned%(odd_remainder _ _ _ Stride). exists offset. split; [reflexivity|].
      eexists t, _. split; [exact (nth_error_In _ _ Action)|].
      rewrite Buffer, Width. cbn [element_read]. rewrite Aligned, !Z.eqb_refl. cbn [andb].
      destruct (element_signed A); cbn [eval]; now rewrite Value.
  Qed.

  Theorem arranged_loads_hold t u v w a b r r' ghost ghost' :
    denotes (context_of L t) v a (store_of r ghost) -> denotes (context_of L u) w b (store_of r' ghost') ->
    records_last_loads X V t ghost -> records_last_loads X V u ghost' ->
    Forall (jointly L t u v w) (arranged_loads V a b).
  Proof.
    intros Own Other Recalls Recalls'. apply Forall_forall.
    intros e (A & Relies & ([[i x] [j y]] & <- & [First Second]%in_prod_iff)%in_map_iff)%in_flat_map.
    pose proof (element_loaded _ _ _ _ _ _ _ _ Own Recalls First) as One.
    pose proof (element_loaded _ _ _ _ _ _ _ _ Other Recalls' Second) as Two. cbv zeta in One, Two.
    unfold jointly, as_arranged. rewrite !holds_either, !holds_ne. cbn [eval apply_binary].
    rewrite of_first_eval, of_second_eval.
    destruct (Z.eq_dec (eval (context_of L t) v i mod (2 * element_stride A)) (2 * first_element A + 1))
      as [(p & P & Reads)%One |]; [right | now left].
    destruct (Z.eq_dec (eval (context_of L u) w j mod (2 * element_stride A)) (2 * first_element A + 1))
      as [(q & Q & Reads')%Two |]; [right | now left].
    pose proof (relies_on_stated _ _ Relies Reads) as Keeps.
    pose proof (Keeps _ _ Reads Reads') as Forth. pose proof (Keeps _ _ Reads' Reads) as Back. clear One Two.
    destruct (arranged_as A); cbn [related fst snd] in Forth, Back;
      rewrite ?holds_both, !holds_either, ?holds_eq, ?holds_ne, ?holds_le, !holds_lt, !of_first_eval, !of_second_eval;
      cbn [eval]; lia.
  Qed.
End Execution.
